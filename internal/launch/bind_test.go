package launch

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"testing"
	"testing/fstest"
)

// twoNodes describes 2 nodes of 2 cores of 2 hyperthreads, numbered as many
// servers do: nodes alternate, and siblings are half the machine apart.
func twoNodes() fs.FS {
	sys := fstest.MapFS{}
	for cpu := range 8 {
		sys[fmt.Sprintf("cpu%d/topology/thread_siblings_list", cpu)] = &fstest.MapFile{Data: fmt.Appendf(nil, "%d,%d\n", cpu%4, cpu%4+4)}
		sys[fmt.Sprintf("cpu%d/node%d", cpu, cpu%2)] = &fstest.MapFile{}
	}
	return sys
}

func TestShare(t *testing.T) {
	all := []int{0, 1, 2, 3, 4, 5, 6, 7}
	for _, test := range []struct {
		sys   fs.FS
		cpus  []int
		ranks int
		want  string
	}{
		{twoNodes(), all, 1, "[[0 4 2 6 1 5 3 7]]"},
		{twoNodes(), all, 2, "[[0 4 2 6] [1 5 3 7]]"},
		{twoNodes(), all, 3, "[[0 4 2 6] [1 5] [3 7]]"},
		{twoNodes(), all, 4, "[[0 4] [2 6] [1 5] [3 7]]"},
		{twoNodes(), all, 5, "[[0 4] [2 6] [1 5] [3] [7]]"},
		{twoNodes(), all, 10, "[[0] [4] [2] [6] [1] [5] [3] [7] [0] [4]]"},
		{twoNodes(), []int{1, 5, 6}, 2, "[[6] [1 5]]"},
		{fstest.MapFS{}, all, 3, "[[0 1 2] [3 4 5] [6 7]]"},
	} {
		if got := fmt.Sprint(share(readCores(test.sys, test.cpus), test.ranks)); got != test.want {
			t.Errorf("%d ranks on %v: got %s, want %s", test.ranks, test.cpus, got, test.want)
		}
	}
}

func TestRanksAreBoundBeforeTheirRuntimeStarts(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	allowed := must(threadCPUs())
	job := shell(3, `exec "$0"`).as("cpus")
	var bound, free []string
	for rank, cpus := range share(readCores(os.DirFS(sysCPU), allowed), job.Ranks) {
		bound = append(bound, fmt.Sprint(rank, " ", slices.Sorted(slices.Values(cpus)), " ", len(cpus)))
		free = append(free, fmt.Sprint(rank, " ", allowed, " ", len(allowed)))
	}
	job.Bind = true
	wantLines(t, job, bound...)
	job.Bind = false // second, since it also shows that this thread has its mask back
	wantLines(t, job, free...)
}
