package rig_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/internal/rig"
)

func TestClusterRig(t *testing.T) {
	rig.Run(t, 2, func(c *rig.Cluster) {
		h1, h2 := c.Hosts[0], c.Hosts[1]
		c.StartSSH()
		h1.AddDecoy("docker0", "172.17.0.1/16")
		private := filepath.Join(c.Dir, "private")
		h2.Private(private)
		h2.Run("touch", private+"/file", "/dev/shm/file")
		name, _ := os.Hostname()
		for _, check := range []struct{ what, got, want string }{
			{"the test's host", name, "head"},
			{"ssh from the test", c.Head.Run("ssh", "h1", "hostname"), "h1"},
			{"ssh between hosts", h1.Shell(`ssh h2 'echo $SSH_CONNECTION' | cut -d' ' -f1,3`), "10.77.0.1 10.77.0.2"},
			{"ssh over IPv6", h2.Shell(`ssh h1-v6 'echo $SSH_CONNECTION' | cut -d' ' -f1,3`), "fd77::2 fd77::1"},
			{"h1's interfaces", h1.Shell("echo $(ls /sys/class/net | grep -e eth -e docker0$)"), "docker0 eth0"},
			{"routes out", h1.Run("ip", "route", "show", "default"), ""},
			{"h2's own files", c.Head.Run("ssh", "h2", "ls", private), "file"},
			{"h2's files from h1", h1.Run("find", private, "/dev/shm", "-type", "f"), ""},
			{"a built program", h1.Run(rig.Build(t, "cmd/gorun"), "-n", "1", "hostname"), "h1"},
		} {
			if got := strings.TrimSpace(check.got); got != check.want {
				t.Errorf("%s: got %q, want %q", check.what, got, check.want)
			}
		}
	})
}
