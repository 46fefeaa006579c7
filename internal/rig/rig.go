// Package rig gives a test a cluster of its own: hosts on a bridge, inside
// namespaces in which nothing listens to the outside and nothing outlives the test.
// It needs root, util-linux and iproute2.
package rig

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	enableVariable = "GORUN_TEST_CLUSTER"
	insideVariable = "GORUN_TEST_RIG" // holds the name of the test that a rig was made for
)

// Require skips t unless tests that need root or outside programs are wanted. If
// they are, it fails t unless all of programs are in PATH.
func Require(t *testing.T, programs ...string) {
	t.Helper()
	if os.Getenv(enableVariable) != "1" {
		t.Skipf("needs root, namespaces and outside programs: set %s=1", enableVariable)
	}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Fatal(err)
		}
	}
}

// Run calls body in a cluster of the given number of hosts. To get there it runs t
// again from its start, in a new process with private network, UTS, mount, IPC and
// PID namespaces, so a test calls Run once and first. Subtests of body share the
// cluster. When body returns, every process in the cluster is killed.
func Run(t *testing.T, hosts int, body func(*Cluster)) {
	t.Helper()
	Require(t, "unshare", "nsenter", "ip", "mount")
	if os.Getenv(insideVariable) == t.Name() {
		body(newCluster(t, hosts))
		return
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	// The shell is process 1, and reaps orphans as init would.
	cmd := exec.Command("unshare", "--net", "--uts", "--mount", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc",
		"sh", "-c", `"$@"; exit $?`, "init", self, "-test.v", "-test.run="+selection(t))
	if deadline, ok := t.Deadline(); ok { // so that it is the inner test that shows its stacks
		cmd.Args = append(cmd.Args, "-test.timeout="+(time.Until(deadline)*9/10).String())
	}
	cmd.Env = append(os.Environ(), insideVariable+"="+t.Name(), "TMPDIR="+shortTempDir(t), "SSH_AUTH_SOCK=")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // the signal comes when the thread ends
	defer runtime.UnlockOSThread()
	out, err := cmd.CombinedOutput()
	switch {
	case err != nil:
		t.Fatalf("in the rig: %v\n%s", err, out)
	case bytes.Contains(out, []byte("--- SKIP: "+t.Name()+" ")):
		t.Skipf("in the rig:\n%s", out)
	case !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")):
		t.Fatalf("the test did not run in the rig:\n%s", out)
	}
	t.Logf("in the rig:\n%s", out)
}

// selection returns the value of -test.run that selects t, and those of its
// subtests that this process's own -test.run selects.
func selection(t *testing.T) string {
	levels := strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	if asked := strings.Split(flag.Lookup("test.run").Value.String(), "/"); len(asked) > len(levels) {
		levels = append(levels, asked[len(levels):]...)
	}
	return strings.Join(levels, "/")
}

// shortTempDir is t.TempDir with a name that leaves room for those of sockets.
func shortTempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "rig") //nolint:usetesting // its names are too long
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}
