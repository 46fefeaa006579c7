package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/internal/rig"
)

// sleeper is a rank that prints the id of a child, and waits for it.
const sleeper = `sleep 3600 & echo $!; wait`

func TestClusterSSH(t *testing.T) {
	rig.Run(t, 2, func(c *rig.Cluster) {
		s := sshCluster{c, c.StartSSH()}
		t.Run("placement", s.placement)
		t.Run("arguments", s.arguments)
		t.Run("copy", s.copy)
		t.Run("refusals", s.refusals)
		t.Run("endings", s.endings)
	})
}

type sshCluster struct {
	*rig.Cluster
	home string
}

func (s sshCluster) onLogin(t *testing.T, script string) {
	path := filepath.Join(s.home, ".bashrc")
	check(os.WriteFile(path, []byte(script), 0o600))
	t.Cleanup(func() { check(os.Remove(path)) })
}

// hide makes dir empty on h2, until t ends.
func (s sshCluster) hide(t *testing.T, dir string) {
	s.Hosts[1].Private(dir)
	t.Cleanup(func() { s.Hosts[1].Run("umount", dir) })
}

func (s sshCluster) placement(t *testing.T) {
	logins := filepath.Join(t.TempDir(), "logins")
	s.onLogin(t, "echo Welcome; printf 'no newline'; echo a warning >&2; hostname >>"+logins)
	hostfile := filepath.Join(t.TempDir(), "hosts")
	check(os.WriteFile(hostfile, []byte("h1\r\nhead # runs no sshd\r\nroot@[fd77::2]:2\r\nh1"), 0o600))
	run := gorun(t, "--hostfile", hostfile, "--tag-output", "sh", "-c", `echo $(hostname) $GORUN_LOCAL_RANK/$GORUN_LOCAL_SIZE $(cat)`)
	run.Stdin = strings.NewReader("input")
	run.start().expect("[0] h1 0/2 input", "[1] h1 1/2", "[2] head 0/1", "[3] h2 0/2", "[4] h2 1/2").exits(0)
	if got := string(must(os.ReadFile(logins))); got != "h1\nh2\n" && got != "h2\nh1\n" {
		t.Errorf("logged in to %q, want each host once", got)
	}
}

func (s sshCluster) arguments(t *testing.T) {
	odd := "a b'c\"d $HOME `e` \\f\n*;\xff\xfe!"
	dir := filepath.Join(t.TempDir(), odd)
	check(os.Mkdir(dir, 0o700))
	t.Setenv("CHOSEN", odd)
	t.Setenv("OTHER", "stays here")
	t.Setenv("GORUN_PINNED_BYTES", "8M")
	run := gorun(t, "-H", "h1", "-x", "CHOSEN", "-x", "SET=a=b", "--gpu-mode", "staged", "sh", "-c",
		`printf '<%s>' "$@" "$(pwd -P)" "$CHOSEN" "$SET" "$OTHER" "$GORUN_PINNED_BYTES" "$GORUN_GPU_MODE"
		echo "$GORUN_SECRET" | grep -lFf - /proc/[0-9]*/cmdline; [ "$GORUN_SECRET" ]`, "sh", odd, "", "-x")
	run.Dir = dir
	want := "<" + strings.Join([]string{odd, "", "-x", dir, odd, "a=b", "", "8M", "staged"}, "><") + ">"
	if got, err := run.Output(); string(got) != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func (s sshCluster) copy(t *testing.T) {
	dir, temp := t.TempDir()+"/work", t.TempDir()
	check(os.Mkdir(dir, 0o700))
	check(os.WriteFile(dir+"/program", []byte("#!/bin/sh\necho $(hostname) $PWD; eval \"$1\""), 0o700))
	s.onLogin(t, "export TMPDIR="+temp)
	s.hide(t, filepath.Dir(dir))
	s.hide(t, filepath.Dir(gorunPath))
	copying := func(script string) *invocation {
		run := gorun(t, "--hosts", "h1,h2", "--copy", "./program", script)
		run.Dir = dir
		return run.start().expect("h1 "+dir, "h2 "+s.home)
	}
	copying(`case $0 in $TMPDIR/*) ;; *) exit 1; esac`).exits(0)
	if left := must(os.ReadDir(temp)); len(left) > 0 {
		t.Errorf("left %v", left)
	}

	run := copying("exec sleep 3600")
	check(run.Process.Kill())
	run.exits(-1)
	for len(must(os.ReadDir(temp))) > 0 {
		time.Sleep(time.Millisecond)
	}

	s.Hosts[1].Run("mount", "-t", "tmpfs", "-o", "size=64k", "small", temp)
	defer s.Hosts[1].Run("umount", temp)
	gorun(t, "--hosts", "h2", "--copy", "echo").start().exits(statusFailed, "host h2: cannot copy gorun", "No space left")
	s.Hosts[1].Run("mount", "-o", "remount,noexec,size=64m", temp)
	gorun(t, "--hosts", "h2", "--copy", "echo").start().exits(statusFailed, "host h2: cannot copy gorun", "Permission denied")
	if left := s.Hosts[1].Run("ls", temp); left != "" {
		t.Errorf("left %s", left)
	}
}

// No rank may start on h1, where all is well.
func (s sshCluster) refusals(t *testing.T) {
	try := func(t *testing.T, host string) *invocation {
		return gorun(t, "--hosts", "h1,"+host, "echo", "started")
	}
	t.Run("gorun", func(t *testing.T) {
		s.hide(t, filepath.Dir(gorunPath))
		try(t, "h2").start().exits(statusFailed, "host h2: ", "gorun is neither at "+gorunPath+" nor in PATH", "--copy")
		bin := t.TempDir()
		s.onLogin(t, "PATH=$PATH:"+bin)
		check(os.WriteFile(bin+"/gorun", []byte("#!/bin/sh\necho gorun-agent v0.0.1, protocol 0; cat"), 0o700))
		try(t, "h2").start().exits(statusFailed, "host h2: gorun there is v0.0.1")
	})
	t.Run("directory and program", func(t *testing.T) {
		dir := t.TempDir()
		check(os.Mkdir(dir+"/work", 0o700))
		check(os.WriteFile(dir+"/program", []byte("#!/bin/sh\necho started"), 0o700))
		s.hide(t, dir)
		run := try(t, "h2")
		run.Dir = dir + "/work"
		run.start().exits(statusFailed, "host h2: cannot enter the working directory "+run.Dir)
		gorun(t, "--hosts", "h1,h2", dir+"/program").start().exits(statusNotFound, "host h2: cannot run", "program\": not found")

		s.Hosts[1].Run("cp", "/bin/echo", dir+"/theirs")
		gorun(t, "--hosts", "h2", dir+"/theirs", "only there").start().expect("only there").exits(0)
	})
	t.Run("key", func(t *testing.T) {
		try(t, "nobody@h2").start().exits(statusFailed, "host nobody@h2: cannot log in", "Permission denied")
	})
	t.Run("password", func(t *testing.T) {
		config := filepath.Join(t.TempDir(), "config")
		check(os.WriteFile(config, fmt.Appendf(nil, "Port 2222\nHostKey %s/.ssh/host_key\nAuthenticationMethods password\nPidFile none\n", s.home), 0o600))
		s.Hosts[1].StartSSHD(config)
		run := gorun(t, "--ssh", "ssh -p 2222", "--hosts", "nobody@h2", "echo", "started")
		onTerminal(t, run)
		run.start().exits(statusFailed, "host nobody@h2: cannot log in", "Permission denied (password)")
	})
	t.Run("down", func(t *testing.T) {
		try(t, "nowhere").start().exits(statusFailed, "host nowhere: cannot log in", "resolve")
		s.Head.Shell("ip neigh add 10.77.0.9 lladdr 02:77:00:00:00:09 dev eth0") // silence, and not "no route"
		gorun(t, "--ssh", "ssh -o ConnectTimeout=1", "--hosts", "head,10.77.0.9", "echo", "started").
			start().exits(statusFailed, "host 10.77.0.9: cannot log in", "timed out")
	})
}

func (s sshCluster) endings(t *testing.T) {
	sleepers := func(t *testing.T, flags ...string) *invocation {
		run := gorun(t, append(flags, "--hosts", "h1,head,h2", "sh", "-c", sleeper)...).start()
		pids := run.read(3)
		t.Cleanup(func() {
			for _, pid := range pids {
				if !strings.Contains(t.Name(), "killed") || hostOf(pid) != "head" { // see Limits in the manual
					awaitState(pid, "Z")
				}
			}
		})
		return run
	}
	t.Run("terminated", func(t *testing.T) {
		run := sleepers(t)
		check(run.Process.Signal(syscall.SIGTERM))
		run.exits(statusSignal+int(syscall.SIGTERM), "was killed by SIGTERM")
	})
	t.Run("killed", func(t *testing.T) {
		run := sleepers(t)
		check(run.Process.Kill())
		run.exits(-1)
	})
	t.Run("ssh dies", func(t *testing.T) {
		dir := t.TempDir()
		run := sleepers(t, "--ssh", `sh -c 'for arg; do [ "$arg" != h2 ] || echo $$ >`+dir+`/pid; done; exec ssh "$@"' sh`)
		check(syscall.Kill(must(strconv.Atoi(strings.TrimSpace(string(must(os.ReadFile(dir+"/pid")))))), syscall.SIGKILL))
		run.exits(statusFailed, "host h2: the connection was lost: ssh ended (signal: killed)")
	})
	t.Run("a rank crashes", func(t *testing.T) {
		gorun(t, "--hosts", "h1,h2:2", "sh", "-c", `[ $GORUN_RANK = 2 ] || exec sleep 3600; printf dying >&2; kill -SEGV $$`).
			start().exits(statusSignal+int(syscall.SIGSEGV), "dying\ngorun: rank 2 on h2 was killed by SIGSEGV")
	})
	t.Run("the network fails", func(t *testing.T) {
		config := filepath.Join(t.TempDir(), "config")
		check(os.WriteFile(config, []byte("Host h2\nServerAliveCountMax 1\nHost *\nServerAliveCountMax 60\n"), 0o600))
		run := sleepers(t, "--ssh", "ssh -o ServerAliveInterval=1 -F "+config)
		s.Hosts[1].Shell("ip link set eth0 down")
		run.exits(statusFailed, "host h2: the connection was lost", "not responding")
		s.Hosts[1].Shell("ip link set eth0 up") // and h2 learns that ssh has gone
	})
}

func hostOf(pid string) string {
	name, _ := exec.Command("nsenter", "--target", pid, "--uts", "hostname").Output()
	return strings.TrimSpace(string(name))
}
