package collective_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

func TestStatsArePrintedAsARankEnds(t *testing.T) {
	for name, end := range map[string]error{"closing": nil, "failing": errors.New("out of ideas")} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("GORUN_STATS", "true")
			output, _ := ranks(1).Launch(t, func() {
				collective.Main(func(ctx context.Context, c *collective.Comm) error {
					twin, err := c.Dup(ctx)
					return errors.Join(err, errorOf(c.Dup(ctx)), twin.Close(), ranktest.Ring(ctx, c, ranktest.Heap, ranktest.Heap, elem.TypeUint8, 3<<10), end)
				})
			})
			for _, want := range []string{"shm: sent 3KiB, received 3KiB", "IPC cache: 0 entries", "unclosed Comms: 1\n"} {
				if strings.Count(output, "gorun: rank 0: "+want) != 1 {
					t.Errorf("the output should have %q once:\n%s", want, output)
				}
			}
		})
	}
}

func TestStatsAsText(t *testing.T) {
	s := collective.Stats{Transports: map[string]collective.Traffic{"nccl": {Collective: 3 << 20}, "cudaipc": {Sent: 1, Received: 2}, "shm": {}}, Comms: 18}
	cache := &s.IPCCache
	cache.Entries, cache.PeakEntries, cache.Bytes, cache.PeakBytes = 4, 5, 6<<20, 7<<30
	cache.Hits, cache.Misses, cache.Evictions, cache.Revocations = 8, 9, 10, 11
	cache.BounceBytes, cache.BounceLimit, cache.Bounces = 0, 16<<20, 12
	s.Pinned.Bytes, s.Pinned.Limit, s.Pinned.Peak = 1<<20, 64<<20, 13<<20
	s.NCCL.Version, s.NCCL.Communicators, s.NCCL.Limit, s.NCCL.Peak, s.NCCL.Fallbacks = "2.28.3", 14, 16, 15, 17
	const want = `cudaipc: sent 1B, received 2B, collectives 0B
nccl: sent 0B, received 0B, collectives 3MiB
IPC cache: 4 entries (peak 5), 6MiB (peak 7GiB), 8 hits, 9 misses, 10 evictions, 11 revocations
bounce buffer: 0B of 16MiB, 12 bounces
pinned pool: 1MiB of 64MiB (peak 13MiB)
NCCL 2.28.3: 14 of 16 communicators (peak 15), 17 fallbacks
unclosed Comms: 18`
	if got := s.String(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
