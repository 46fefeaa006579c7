package launch

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	sysCPU  = "/sys/devices/system/cpu"
	maxCPUs = 8192 // the largest NR_CPUS that Linux can be built with
)

// threadCPUs returns the CPUs that the calling thread may run on.
func threadCPUs() ([]int, error) {
	mask := unix.NewCPUSet(maxCPUs)
	if err := unix.SchedGetaffinityDynamic(0, mask); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	var cpus []int
	for cpu := range maxCPUs {
		if mask.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

func bindThread(cpus []int) error {
	mask := unix.NewCPUSet(maxCPUs)
	for _, cpu := range cpus {
		mask.Set(cpu)
	}
	if err := unix.SchedSetaffinityDynamic(0, mask); err != nil {
		return fmt.Errorf("binding to CPUs %v (--bind none does without): %w", cpus, err)
	}
	return nil
}

// A core is the hyperthreads of one physical core.
type core []int

// readCores groups cpus into cores, ordered so that those of a NUMA node are
// adjacent. Where sys says nothing, a CPU is a core of its own on node 0.
func readCores(sys fs.FS, cpus []int) []core {
	type location struct{ node, firstSibling int }
	var order []location
	at := map[location]core{}
	for _, cpu := range cpus {
		dir, loc := fmt.Sprintf("cpu%d", cpu), location{firstSibling: cpu}
		if list, err := fs.ReadFile(sys, dir+"/topology/thread_siblings_list"); err == nil {
			_, _ = fmt.Sscanf(string(list), "%d", &loc.firstSibling)
		}
		if links, _ := fs.Glob(sys, dir+"/node[0-9]*"); len(links) > 0 {
			_, _ = fmt.Sscanf(path.Base(links[0]), "node%d", &loc.node)
		}
		if at[loc] == nil {
			order = append(order, loc)
		}
		at[loc] = append(at[loc], cpu)
	}
	slices.SortStableFunc(order, func(a, b location) int { return cmp.Compare(a.node, b.node) })
	cores := make([]core, len(order))
	for i, loc := range order {
		cores[i] = at[loc]
	}
	return cores
}

// share returns each rank's CPUs: a run of whole cores while there are enough,
// else a run of hyperthreads, else one hyperthread, dealt in turn.
func share(cores []core, ranks int) [][]int {
	units := cores
	if ranks > len(cores) {
		units = slices.Collect(slices.Chunk(slices.Concat(cores...), 1))
	}
	shares := make([][]int, ranks)
	each, extra := len(units)/ranks, len(units)%ranks
	for rank := range shares {
		if each == 0 {
			shares[rank] = units[rank%len(units)]
			continue
		}
		// The longer runs come first, where pairs of siblings stay aligned.
		from, to := rank*each+min(rank, extra), (rank+1)*each+min(rank+1, extra)
		shares[rank] = slices.Concat(units[from:to]...)
	}
	return shares
}
