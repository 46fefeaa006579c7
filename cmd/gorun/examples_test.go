package main

import (
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/internal/rig"
)

func TestClusterExamples(t *testing.T) {
	rig.Run(t, 4, func(c *rig.Cluster) {
		c.StartSSH()
		for _, h := range c.Hosts {
			h.AddDecoy("docker0", "172.17.0.1/16")
		}
		for _, test := range []struct {
			name, network string
			flags         []string
		}{
			{"tcp", "tcp", nil},
			{"encrypted over IPv6", "tcp", []string{"--encrypt", "--interface", "fd77::/64", "--copy"}},
			// UCX passes over a bridge such as the real docker0, but not over the decoy.
			{"ucx", "ucx", []string{"--network", "ucx", "--interface", "eth0", "-x", "UCX_TLS=tcp", "-x", "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}},
		} {
			t.Run(test.name, func(t *testing.T) {
				// gorun is on one of the hosts, so two ranks need no ssh. All hosts have the same CPUs.
				used := rig.CompareExamples(t, 8, func(program string, args ...string) *exec.Cmd {
					line := slices.Concat([]string{"--hosts", "h1:2,h2:2,h3:2,h4:2", "--bind", "none"}, test.flags, []string{program}, args)
					return c.Hosts[1].Command(rig.Build(t, "cmd/gorun"), line...)
				})
				if want := []string{"shm", test.network}; !slices.Equal(used, want) {
					t.Errorf("messages went over %q, want %q", used, want)
				}
			})
		}
	})
}
