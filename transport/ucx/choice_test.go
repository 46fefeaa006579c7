package ucx_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/internal/ucx/ucxtest"
	"github.com/gorun-hpc/gorun/transport"
	"github.com/gorun-hpc/gorun/transport/ucx"
)

// fakeSysfs returns a tree with one adapter, whose second port is in the given state
// and behind the given interface.
func fakeSysfs(t *testing.T, state, behind string) string {
	root := t.TempDir()
	writeTree(t, filepath.Join(root, "class"), map[string]string{
		"infiniband/fake0/ports/1/state":                  "1: DOWN\n",
		"infiniband/fake0/ports/2/state":                  state + "\n",
		"net/" + behind + "/dev_port":                     "1\n",
		"net/" + behind + "/device/infiniband/fake0/node": "",
	})
	return root
}

func writeTree(t *testing.T, root string, files map[string]string) {
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

const active = "4: ACTIVE"

func TestInterfacesBecomeDevices(t *testing.T) {
	for _, test := range []struct {
		state, behind string
		given, want   []string
	}{
		{active, "lo", nil, nil},
		{active, "lo", []string{"lo"}, []string{"lo", "fake0:2"}},
		{active, "lo", []string{"absent0", "127.0.0.0/8"}, []string{"lo", "fake0:2"}},
		{active, "ib0", []string{"lo"}, []string{"lo"}},
		{"2: INIT", "lo", []string{"lo"}, []string{"lo"}},
	} {
		if got, err := ucx.Devices(fakeSysfs(t, test.state, test.behind), test.given); err != nil || !slices.Equal(got, test.want) {
			t.Errorf("%+v: got %v and %v", test, got, err)
		}
	}
}

type fallback struct{}

func (fallback) Name() string { return "fallback" }
func (fallback) Close() error { return nil }

// expectChoice gives each rank a machine with the given sysfs.
func expectChoice(t *testing.T, want string, trees ...string) []*end {
	t.Helper()
	ends := makeEnds(t, []int{0, 1}, func(rank int) ucx.Options {
		o := member.WithSysfs(trees[rank])
		o.Otherwise = func(context.Context, transport.Env) (transport.Transport, error) { return fallback{}, nil }
		o.CUDA = true
		return o
	})
	for rank, e := range ends {
		if e.err != nil || e.made.Name() != want {
			t.Fatalf("rank %d got %T and %v, want %s", rank, e.made, e.err, want)
		}
	}
	return ends
}

func TestAllFallBackIfOneLacksRDMA(t *testing.T) {
	up := fakeSysfs(t, active, "lo")
	expectChoice(t, "fallback", up, t.TempDir())
	expectChoice(t, "fallback", fakeSysfs(t, "1: DOWN", "lo"), up)
	expectChoice(t, "fallback", up, fakeSysfs(t, active, "ib0")) // pretended machines may not use it
}

func TestClusterRDMAHardwareChoosesUCXIfItStarts(t *testing.T) {
	ucxtest.Require(t)
	up, direct := fakeSysfs(t, active, "lo"), fakeSysfs(t, active, "lo")
	writeTree(t, direct, map[string]string{"module/nvidia_peermem/version": "580\n"})
	if ends := expectChoice(t, "ucx", up, direct); ucx.WithCUDA(ends[0].made) || !ucx.WithCUDA(ends[1].made) {
		t.Error("UCX should get device buffers where there is GPUDirect, and only there")
	}
	t.Setenv("UCX_TLS", "absent")
	expectChoice(t, "fallback", up, up)
}

func TestInsistingTellsAllRanksWhoCouldNot(t *testing.T) {
	for rank, e := range makeEnds(t, []int{0, 1, 2}, func(rank int) ucx.Options {
		o := member
		if rank == 1 {
			o.Interfaces = []string{"absent0"}
		}
		return o
	}) {
		if want := "ucx: rank 1 cannot use it: "; e.err == nil || !strings.Contains(e.err.Error(), want) || !strings.Contains(e.err.Error(), "absent0") {
			t.Errorf("rank %d got %v, want %q and the reason", rank, e.err, want)
		}
	}
}

func TestClusterOnlyAJobThatUsesUCXLoadsIt(t *testing.T) {
	loaded := func(want bool) ranktest.Func {
		return func(context.Context, *collective.Comm) error {
			maps, err := os.ReadFile("/proc/self/maps")
			if err == nil && strings.Contains(string(maps), "libucp") != want {
				err = errors.New("libucp is loaded where it is not needed, or the reverse")
			}
			return err
		}
	}
	if os.Getenv("UCX_TLS") != "tcp" { // which it is in the ranks, where this would load it
		ucxtest.Require(t)
		t.Setenv("UCX_TLS", "tcp")
	}
	insist := collective.WithNetwork(collective.UCX)
	ranktest.Job{Ranks: 2, Options: []collective.Option{insist, collective.WithTransport(ucx.New(member))}}.Processes(t, loaded(false))
	spread(2).Processes(t, loaded(true))
}
