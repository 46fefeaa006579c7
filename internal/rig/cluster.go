package rig

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// headNumber ends the addresses of the head.
const headNumber = 254

// A Cluster is hosts on one bridge, in 10.77.0.0/24 and fd77::/64, with no route
// out. They share files, process ids and the boot id. Each has its own network,
// hostname, mounts and /dev/shm. Methods fail the test that called Run.
type Cluster struct {
	Head  *Host   // "head", where the test itself runs
	Hosts []*Host // "h1", "h2" and so on
	Dir   string  // a temporary folder that all hosts share

	t *testing.T
}

// A Host is a member of a Cluster. On every host, Name resolves to IPv4, and Name
// with "-v6" added to IPv6.
type Host struct {
	Name       string
	IPv4, IPv6 netip.Addr // of its interface eth0

	t   *testing.T
	pid int // of a process in its namespaces
}

func newCluster(t *testing.T, hosts int) *Cluster {
	c := &Cluster{t: t, Dir: os.TempDir(), Head: newHost(t, "head", headNumber)}
	c.Head.pid = os.Getpid()
	names := "127.0.0.1 localhost\n::1 localhost\n" + c.Head.hostsEntries()
	for i := range hosts {
		c.Hosts = append(c.Hosts, newHost(t, fmt.Sprintf("h%d", i+1), i+1))
		names += c.Hosts[i].hostsEntries()
	}
	c.Replace("/etc/hosts", names)
	c.Head.Shell("mount -t tmpfs run /run; ip link add eth0 type bridge")
	c.Head.configure()
	for _, h := range c.Hosts {
		holder := exec.Command("sleep", "infinity")
		holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWNS}
		if err := holder.Start(); err != nil {
			t.Fatal(err)
		}
		h.pid = holder.Process.Pid
		c.Head.Shell(fmt.Sprintf("ip link add %[1]s type veth peer name eth0 netns %[2]d; ip link set %[1]s master eth0 up", h.Name, h.pid))
		h.configure()
	}
	return c
}

func newHost(t *testing.T, name string, number int) *Host {
	return &Host{
		Name: name, t: t,
		IPv4: netip.MustParseAddr(fmt.Sprintf("10.77.0.%d", number)),
		IPv6: netip.MustParseAddr(fmt.Sprintf("fd77::%d", number)),
	}
}

func (h *Host) hostsEntries() string {
	return fmt.Sprintf("%v %s\n%v %[2]s-v6\n", h.IPv4, h.Name, h.IPv6)
}

// configure also mounts /sys anew, since it shows the network of whoever mounted it.
// A bridge that is given no hardware address changes it as ports are added.
func (h *Host) configure() {
	h.Shell(fmt.Sprintf(`echo %s >/proc/sys/kernel/hostname
		mount -t tmpfs shm /dev/shm; mount -t sysfs sys /sys
		ip link set lo up; ip link set eth0 address 02:77:00:00:00:%02x up
		ip addr add %v/24 dev eth0; ip addr add %v/64 dev eth0 nodad`, h.Name, h.IPv4.As4()[3], h.IPv4, h.IPv6))
}

// Replace makes the file at path, which exists, read as content in the cluster.
func (c *Cluster) Replace(path, content string) {
	c.t.Helper()
	file := filepath.Join(c.Dir, strings.ReplaceAll(path, "/", "_"))
	c.write(file, content, 0o644)
	c.Head.Run("mount", "--bind", file, path)
	for _, h := range c.Hosts {
		if h.pid != 0 { // the others inherit the head's mounts
			h.Run("mount", "--bind", file, path)
		}
	}
}

func (c *Cluster) write(path, content string, mode os.FileMode) {
	c.t.Helper()
	if err := os.WriteFile(path, []byte(content), mode); err != nil {
		c.t.Fatal(err)
	}
}

// Command returns a command that runs on h, in the test's working directory. The
// process that it starts is the program itself, and so can be signalled.
func (h *Host) Command(name string, args ...string) *exec.Cmd {
	dir, err := os.Getwd()
	if err != nil {
		h.t.Fatal(err)
	}
	enter := []string{"--target", strconv.Itoa(h.pid), "--net", "--uts", "--mount", "--wdns=" + dir, "--", name}
	return exec.Command("nsenter", append(enter, args...)...)
}

// Run runs a command on h, which must succeed, and returns all that it printed.
func (h *Host) Run(name string, args ...string) string {
	h.t.Helper()
	out, err := h.Command(name, args...).CombinedOutput()
	if err != nil {
		h.t.Fatalf("%s: %s %q: %v\n%s", h.Name, name, args, err, out)
	}
	return string(out)
}

// Shell is Run for a script, all of whose commands must succeed.
func (h *Host) Shell(script string) string {
	h.t.Helper()
	return h.Run("sh", "-ec", script)
}

// AddDecoy gives h an interface that is up and leads nowhere, as docker0 does, with
// an address such as 172.17.0.1/16.
func (h *Host) AddDecoy(name, address string) {
	h.t.Helper()
	h.Shell(fmt.Sprintf(`ip link add %[1]s type veth peer name %[1]s-end
		ip link set %[1]s up; ip link set %[1]s-end up; ip addr add %[2]s dev %[1]s nodad`, name, address))
}

// Private makes dir, on h alone, an empty folder that no other host can see.
func (h *Host) Private(dir string) {
	h.t.Helper()
	h.Run("mkdir", "-p", dir)
	h.Run("mount", "-t", "tmpfs", "private", dir)
}
