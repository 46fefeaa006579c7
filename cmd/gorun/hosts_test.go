package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// localSSH stands in for ssh with a shell on this machine, which has the host's name in $HOST.
const localSSH = `sh -c 'while [ "$1" != -- ]; do shift; done; export HOST=$2; eval "$3"' sh`

func onHosts(t *testing.T, hosts string, args ...string) *invocation {
	return gorun(t, append([]string{"--ssh", localSSH, "--hosts", hosts}, args...)...)
}

func TestRankCountWithHosts(t *testing.T) {
	onHosts(t, "a:2", "-H", "b", "sh", "-c", "echo $GORUN_RANK$HOST").start().expect("0a", "1a", "2b").exits(0)
	onHosts(t, "a,b", "-n", "4", "sh", "-c", "echo $GORUN_RANK$HOST").start().expect("0a", "1a", "2b", "3b").exits(0)
	gorun(t, "--ssh", "false", "--hosts", "localhost:2,unused", "-n", "1", "echo", "ran").start().expect("ran").exits(0)
}

func TestBadUsageOfHosts(t *testing.T) {
	t.Chdir(t.TempDir())
	check(os.WriteFile("typo", []byte("a\nb slot=2\n"), 0o600))
	check(os.WriteFile("small", []byte("a max_slots=2\n"), 0o600))
	for line, mentions := range map[string][]string{
		"--hosts -oProxyCommand=x": {"--hosts: entry 1", "not a host's name"},
		"--hosts=":                 {"--hosts: entry 1: it is empty"},
		"--hostfile typo":          {"--hostfile typo: line 2", "slot=2"},
		"--hostfile missing":       {"missing", "no such file"},
		"--hostfile .":             {"is a directory"},
		"--hostfile /dev/zero":     {"larger than 4 MiB"},
		"--hostfile small -n 3":    {"3 ranks", "max_slots"},
		"--hostfile small -H a":    {"either"},
		"-n 1 -x NOT_SET_ANYWHERE": {"NOT_SET_ANYWHERE", "no such variable"},
		"-n 1 -x =1":               {"NAME=VALUE"},
	} {
		gorun(t, strings.Fields("--ssh false "+line+" echo ran")...).start().exits(statusUsage, mentions...)
	}
}

func TestMissingSSH(t *testing.T) {
	gorun(t, "--ssh", "no-such-ssh", "--hosts", "a", "echo").start().exits(statusFailed, "host a: ", "no-such-ssh", "not found")
}

func TestBuiltProgramIsCopied(t *testing.T) {
	source := filepath.Join(t.TempDir(), "main.go")
	check(os.WriteFile(source, []byte(`package main; import "os"; func main() { println(os.Args[0]) }`), 0o600))
	onHosts(t, "a", source).start().exits(0, "/gorun.", "/bin/main")
}

func TestSuspendReachesOtherHosts(t *testing.T) {
	run := onHosts(t, "a,b", must(os.Executable()), listenerArg).start()
	pids := run.read(2)
	check(run.Process.Signal(syscall.SIGTSTP))
	for _, pid := range append(pids, run.pid()) {
		awaitState(pid, "T")
	}
	check(run.Process.Signal(syscall.SIGCONT))
	check(run.Process.Signal(syscall.SIGUSR1))
	run.expect("SIGUSR1", "SIGUSR1")
	check(run.Process.Kill())
	run.exits(-1)
}

func TestRemoteRankZeroGetsWhatIsTyped(t *testing.T) {
	run := onHosts(t, "a", "sh", "-c", `trap "echo INT; exit 0" INT; read line; echo $line; while :; do sleep 0.02 & wait; done`)
	keyboard := onTerminal(t, run)
	must(keyboard.WriteString("typed\n"))
	run.start().expect("typed")
	must(keyboard.WriteString("\x03")) // Ctrl-C, which must not end ssh
	run.expect("INT").exits(0)
}

// A gorun that read its terminal from the background would be stopped.
func TestBackgroundJobLeavesTheTerminalAlone(t *testing.T) {
	run := onHosts(t, "a", "sleep", "0.2")
	run.Path, run.Args = "/bin/sh", append([]string{"sh", "-mc", `"$@" & wait $!; echo $?; read line; echo $line`, "sh"}, run.Args...)
	must(onTerminal(t, run).WriteString("for the shell\n"))
	run.start().expect("0", "for the shell")
	check(run.Wait())
}
