//go:build race

package host

import (
	"sync/atomic"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
)

// The race detector ignores atomics outside Go's own memory, so it would not
// see that a message orders two goroutine ranks. These repeat the order where it
// does look.
var raceClocks [bootstrap.MaxRanks]atomic.Uint32

func raceRelease(rank int) { raceClocks[rank].Add(1) }

func raceAcquire(rank int) { raceClocks[rank].Load() }
