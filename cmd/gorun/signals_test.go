package main

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/launch"
)

const statusKilled = statusSignal + int(syscall.SIGKILL)

func TestFailingRankEndsTheJob(t *testing.T) {
	gorun(t, "-n", "3", "sh", "-c", `[ $GORUN_RANK = 1 ] || exec sleep 3600; printf dying >&2; kill -KILL $$`).
		start().exits(statusKilled, "dying\ngorun: rank 1 was killed by SIGKILL")
}

func TestEachSignalReachesEachRankOnce(t *testing.T) {
	for _, last := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		run := listeners(t, "2")
		run.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		run.start().read(2)
		for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGQUIT, last, syscall.SIGUSR1, syscall.SIGUSR2} {
			check(syscall.Kill(-run.Process.Pid, sig)) // to gorun's whole group, as a terminal does
			run.expect(unix.SignalName(sig), unix.SignalName(sig))
		}
		time.Sleep(launch.Echo)
		check(run.Process.Signal(last))
		run.exits(statusKilled, "SIGKILL", "second interrupt")
	}
}

func TestRanksDieWithGorun(t *testing.T) {
	for _, script := range []string{`echo $$; exec sleep 3600`, `"$0" ` + listenerArg + `; exit`} {
		run := gorun(t, "-n", "2", "sh", "-c", script, must(os.Executable())).start()
		pids := run.read(2)
		check(run.Process.Kill())
		run.exits(-1)
		for _, pid := range pids {
			awaitState(pid, "Z")
		}
	}
}

func TestSuspendAndResume(t *testing.T) {
	run := listeners(t, "2").start()
	pids := append(run.read(2), run.pid())
	check(run.Process.Signal(syscall.SIGTSTP))
	for _, pid := range pids {
		awaitState(pid, "T")
	}
	check(run.Process.Signal(syscall.SIGCONT))
	check(run.Process.Signal(syscall.SIGTERM))
	run.expect("SIGTERM", "SIGTERM")
	time.Sleep(launch.Echo)
	check(run.Process.Signal(syscall.SIGTERM))
	run.exits(statusKilled, "SIGKILL")
}

func TestClosedStdoutEndsTheJobQuietly(t *testing.T) {
	run := gorun(t, "-n", "2", "sh", "-c", `while :; do echo $$; done`).start()
	pid := run.read(1)[0]
	check(run.stdout.Close())
	_ = run.Wait()
	if run.ProcessState.ExitCode() != statusSignal+int(syscall.SIGPIPE) || run.stderr.Len() > 0 {
		t.Errorf("%v, stderr %q", run.ProcessState, &run.stderr)
	}
	awaitState(pid, "Z")
}

// onTerminal makes run the foreground job of a new terminal, which is also its
// stdin, and returns the keyboard.
func onTerminal(t *testing.T, run *invocation) *os.File {
	keyboard := must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))
	check(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number := must(unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN))
	terminal := must(os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|syscall.O_NOCTTY, 0))
	t.Cleanup(func() { _, _ = terminal.Close(), keyboard.Close() })
	run.Stdin, run.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	return keyboard
}

func TestRankZeroReadsTheTerminal(t *testing.T) {
	run := gorun(t, "-n", "2", "--tag-output", "sh", "-c", `[ -t 0 ] && echo terminal; while read line; do echo $line; done`)
	keyboard := onTerminal(t, run)
	run.start().expect("[0] terminal")
	must(keyboard.WriteString("typed\n"))
	run.expect("[0] typed")
	must(keyboard.WriteString("\x04")) // Ctrl-D
	run.exits(0)
}

func TestCtrlC(t *testing.T) {
	run := listeners(t, "2")
	keyboard := onTerminal(t, run)
	run.start().read(2)
	must(keyboard.WriteString("\x03"))
	run.expect("SIGINT", "SIGINT")
	time.Sleep(launch.Echo)
	must(keyboard.WriteString("\x03"))
	run.exits(statusKilled, "SIGKILL")
}
