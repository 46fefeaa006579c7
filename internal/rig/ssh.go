package rig

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const sshd = "/usr/sbin/sshd"

// StartSSH starts an sshd on each of Hosts, after which a plain "ssh h1" works from
// the test and from every host. Root's home in the cluster becomes a new folder,
// which StartSSH returns, and its shell /bin/bash, which reads .bashrc there.
func (c *Cluster) StartSSH() (home string) {
	c.t.Helper()
	Require(c.t, sshd, "ssh", "ssh-keygen", "/bin/bash")
	home = filepath.Join(c.Dir, "home")
	users, err := os.ReadFile("/etc/passwd")
	if err != nil {
		c.t.Fatal(err)
	}
	c.Replace("/etc/passwd", fmt.Sprintf("root::0:0::%s:/bin/bash\n%s", home, users)) // the first entry counts
	c.Head.Run("sh", "-ec", `mkdir -p /run/sshd "$0"; cd "$0"
		for key in id_ed25519 host_key; do ssh-keygen -q -t ed25519 -N '' -f $key; done
		cp id_ed25519.pub authorized_keys; echo "* $(cat host_key.pub)" >known_hosts`, filepath.Join(home, ".ssh"))
	// The default key exchange costs a tenth of a second a connection.
	c.write(filepath.Join(home, ".ssh", "config"), "KexAlgorithms curve25519-sha256\n", 0o600)
	config := filepath.Join(c.Dir, "sshd_config")
	c.write(config, fmt.Sprintf("HostKey %s/.ssh/host_key\nAuthenticationMethods publickey\nStrictModes no\nPidFile none\n", home), 0o600)
	for _, h := range c.Hosts {
		h.StartSSHD(config)
	}
	return home
}

// StartSSHD starts an sshd on h, and returns when it listens on IPv4 and IPv6.
func (h *Host) StartSSHD(config string) {
	h.t.Helper()
	cmd := h.Command(sshd, "-D", "-e", "-f", config)
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		h.t.Fatal(err)
	}
	var said strings.Builder
	for lines := bufio.NewScanner(log); strings.Count(said.String(), "Server listening") < 2; {
		if !lines.Scan() {
			h.t.Fatalf("%s: sshd ended:\n%s", h.Name, &said)
		}
		fmt.Fprintln(&said, lines.Text())
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
}
