package engine

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/elem"
)

// crowding says whether the rank that a caller waits for may need its core.
type crowding struct {
	threads    bool // those that run the machine's ranks outnumber their CPUs
	goroutines bool // this process's ranks outnumber its threads
}

// eagerPolls returns how many polls, about a microsecond's worth, a caller makes
// before it starts to pause between them.
func (c crowding) eagerPolls() int {
	if c.threads || c.goroutines {
		return 1
	}
	return 64
}

// Every rank gets every other's place, so it is short: a digest of the kernel's boot id,
// the process id, and the CPU mask without its trailing zeros. Containers on one host
// count as machines of their own, and still share its kernel and CPUs.
const (
	kernelBytes  = 8
	processBytes = kernelBytes + 4
)

func thisPlace() ([]byte, error) {
	var cpus [1]unix.CPUSet
	if err := unix.SchedGetaffinity(0, &cpus[0]); err != nil {
		return nil, fmt.Errorf("reading the CPU affinity: %w", err)
	}
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	kernel := sha256.Sum256(boot)
	process := binary.LittleEndian.AppendUint32(kernel[:kernelBytes], uint32(os.Getpid()))
	return append(process, bytes.TrimRight(elem.Bytes(cpus[:]), "\x00")...), err
}

func measureCrowding(ctx context.Context, job bootstrap.Job) (crowding, error) {
	mine, err := thisPlace()
	if err != nil {
		return crowding{}, err
	}
	places, err := job.Exchange(ctx, mine)
	var cpus [1]unix.CPUSet
	mask, onKernel, inProcess := elem.Bytes(cpus[:]), 0, 0
	for _, place := range places {
		if !bytes.HasPrefix(place, mine[:kernelBytes]) {
			continue
		}
		if onKernel++; bytes.HasPrefix(place, mine[:processBytes]) {
			inProcess++
		}
		for i := range min(len(place)-processBytes, len(mask)) {
			mask[i] |= place[processBytes+i]
		}
	}
	surplus := max(inProcess-runtime.GOMAXPROCS(0), 0)
	return crowding{threads: onKernel-surplus > cpus[0].Count(), goroutines: surplus > 0}, err
}
