package bootstrap

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// A Join that succeeds under a launcher lasts for the life of the process, so
// package launch tests that, with real ranks.

func setEnv(t *testing.T, assignments ...string) {
	for _, assignment := range assignments {
		variable, value, _ := strings.Cut(assignment, "=")
		t.Setenv(variable, value)
	}
}

func wantInvalidJoin(t *testing.T, mention string) {
	t.Helper()
	if _, err := Join(); !errors.Is(err, errs.ErrInvalid) || !strings.Contains(err.Error(), mention) {
		t.Errorf("got %v, want ErrInvalid with %q", err, mention)
	}
}

func TestJoinWithoutLauncher(t *testing.T) {
	setEnv(t, launcherVariables...)
	job := must(Join())
	got := [...]int{job.Rank(), job.Size(), job.Machine(0), job.Launcher()}
	if got != [...]int{0, 1, 0, 0} {
		t.Errorf("rank, size, machine and launcher are %v", got)
	}
	wantParts(t, job, "alone", "alone")

	t.Setenv(envRank, "1")
	wantInvalidJoin(t, envSize)
}

func TestJoinRefusesBadVariablesAndTouchesNothing(t *testing.T) {
	ports := openPorts(t, 2)
	file := must(os.Open(os.DevNull))
	defer func() { _ = file.Close() }()
	fds := []int{inherit(ports[1]), inherit(ports[0]), must(unix.Dup(int(file.Fd())))}
	var fileStat unix.Stat_t
	if err := unix.Fstat(fds[2], &fileStat); err != nil {
		t.Fatal(err)
	}
	for _, bad := range []string{
		"GORUN_RANK=", "GORUN_RANK=x", "GORUN_RANK=-1", "GORUN_RANK=2", "GORUN_SIZE=0", "GORUN_SIZE=65537",
		"GORUN_LOCAL_RANK=", "GORUN_SOCKET=10", "GORUN_SOCKET=10:1x",
		"GORUN_SOCKET=-1:1", "GORUN_SOCKET=999999:1",
		"GORUN_SOCKET=" + socketRef{fds[1], ports[1].pair.inode}.String(), // another socket
		"GORUN_SOCKET=" + socketRef{fds[2], fileStat.Ino}.String(),
	} {
		setEnv(t, append(ports[1].Environ(fds[0]), bad)...)
		variable, value, _ := strings.Cut(bad, "=")
		wantInvalidJoin(t, fmt.Sprintf("%s=%q", variable, value))
	}
	for _, fd := range fds {
		onExec, mode := must(unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)), must(unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0))
		if onExec != 0 || mode&unix.O_NONBLOCK != 0 {
			t.Errorf("descriptor %d was changed: flags %#x, mode %#x", fd, onExec, mode)
		}
		_ = unix.Close(fd)
	}
}

func TestJoinRefusesVariablesThatTheLauncherDidNotSet(t *testing.T) {
	port := openPorts(t, 2)[1]
	setEnv(t, append(port.Environ(int(port.Socket.Fd())), "GORUN_SIZE=4")...)
	for range 2 {
		wantInvalidJoin(t, "gorun started it with GORUN_RANK=1 GORUN_SIZE=2")
	}
}
