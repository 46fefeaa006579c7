package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/mux"
)

// These tests put a shell on this machine in the place of ssh. Those of cmd/gorun use a real one.

func playAgent() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	if err := Agent(os.Stdin, os.Stdout, signals); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// on spreads the job's ranks evenly over hosts. Each runs login first, and has its name in $HOST.
func (j Job) on(login string, hosts ...string) Job {
	j.SSH = `sh -c 'while [ "$1" != -- ]; do shift; done; export HOST="$2" GORACE=atexit_sleep_ms=0; ` + login + "\n" + `eval "$3"' sh`
	for _, name := range hosts {
		j.Hosts = append(j.Hosts, Host{name, j.Ranks / len(hosts)})
	}
	return j
}

func wantError(t *testing.T, err error, mentions ...string) {
	t.Helper()
	for _, text := range mentions {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
}

func TestSeating(t *testing.T) {
	s := must(seat(Job{Hosts: []Host{{"a", 2}, {"LocalHost", 1}, {"me@localhost", 1}, {must(os.Hostname()), 1}, {"::1", 1}}}))
	if got, want := fmt.Sprint(s.machines, s.local, s.remote), "[0 0 1 2 1 1] [2 4 5] [{a [0 1]} {me@localhost [3]}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, hosts := range [][]Host{{{"a", 0}}, {{"localhost", 1024}, {"::1", 1}}, slices.Repeat([]Host{{"a", 1024}}, 65)} {
		if _, err := seat(Job{Hosts: hosts}); !errors.Is(err, errs.ErrInvalid) {
			t.Errorf("%v: got %v", hosts, err)
		}
	}
}

func TestRanksJoinAcrossHosts(t *testing.T) {
	job := shell(6, `echo $GORUN_RANK "$HOST" $("$0" | sed -n "1s/ $PPID$//p")`).as("exchange").on("", "a", "localhost", "-b")
	var want []string
	for rank, host := range []string{"a", "a", "", "", "-b", "-b"} {
		want = append(want, fmt.Sprintf("%d %s %d/2 [0 1 2 3 4 5]", rank, host, rank%2))
	}
	t.Setenv("HOST", "")
	wantLines(t, job, want...)
}

func TestBlameIsFollowedAcrossHosts(t *testing.T) {
	wantFailure(t, Run(t.Context(), shell(3, `exec "$0"`).as("chain").on("", "a", "b", "c")), RankError{Rank: 2, Host: "c", Status: 12})
}

func TestRemoteRankThatNeverJoinsIsNamed(t *testing.T) {
	_, stderr, err := capture(t, shell(2, `[ $GORUN_RANK = 1 ] || exec "$0"`).as("exchange").on("", "a", "b"))
	wantFailure(t, err, RankError{Rank: 0, Host: "a", Status: 1})
	wantError(t, errors.New(stderr), "rank 1 left")
}

func TestRemoteBytesPassUnchanged(t *testing.T) {
	data := make([]byte, 3*MaxLine)
	must(rand.NewChaCha8([32]byte{2}).Read(data[:MaxLine]))
	job := shell(1, "exec cat").on("", "a")
	stdin := pipeInto(t, &job)
	go func() {
		_, _ = stdin.Write(data)
		_ = stdin.Close()
	}()
	if stdout, _, err := capture(t, job); err != nil || stdout != string(data) {
		t.Errorf("got %d bytes, %v; want the %d put in", len(stdout), err, len(data))
	}
}

func TestRemoteLinesStayWhole(t *testing.T) {
	job := shell(4, `for i in $(seq 200); do printf "rank "; printf "$GORUN_RANK "; echo $i; done; printf end`).on("", "a", "b")
	pipeInto(t, &job) // which never ends, and must not hold the job up
	want := slices.Repeat([]string{"end"}, 4)
	for i := range 4 * 200 {
		want = append(want, fmt.Sprint("rank ", i%4, " ", i/4+1))
	}
	wantLines(t, job, want...)
}

// Rank 0 fills every buffer on the way to a reader that has stopped. Rank 1 then fails
// at a signal, and only if its exit gets through is rank 0 ended.
func TestSlowReaderHoldsBackOnlyOutput(t *testing.T) {
	job := shell(2, `trap "" USR1; [ $GORUN_RANK = 1 ] || { echo $$; exec yes; }; trap "exit 7" USR1; echo ready >&2; `+idle)
	ready := make(writes, 8)
	job.Stderr = ready
	b := startJob(t.Context(), job.withGrace(soon).on("", "a"))
	pid := b.read(t, 1)[0]
	<-ready
	written := func() (n int) {
		_, after, _ := strings.Cut(string(must(os.ReadFile("/proc/"+pid+"/io"))), "wchar:")
		must(fmt.Sscan(after, &n))
		return n
	}
	for before := -1; before != written() || before < mux.Window; time.Sleep(soon) {
		if before = written(); before > 4*mux.Window {
			t.Fatalf("the rank has written %d bytes that nobody has read", before)
		}
	}
	b.signals <- syscall.SIGUSR1
	awaitExit(pid)
	_, err := b.wait()
	wantFailure(t, err, RankError{Rank: 1, Host: "a", Status: 7})
}

func TestLostAgentEndsTheJob(t *testing.T) {
	for sig, cause := range map[string]string{"KILL": "the connection was lost: ssh ended", "TERM": "gorun's agent there got SIGTERM"} {
		job := shell(2, `[ $HOST = a ] || kill -`+sig+` $PPID; exec sleep 3600`).on("", "a", "b")
		wantError(t, Run(t.Context(), job), "host b: "+cause)
	}
}

func TestLostHostOutranksItsVictims(t *testing.T) {
	job := shell(1, "")
	s := newSupervisor(job, must(seat(job)))
	first, second := errors.New("first"), errors.New("second")
	s.exited(exit{status: 1 << 8})
	s.lost(first)
	s.lost(second)
	if got := s.outcome().Error(); got != "first\nsecond" {
		t.Errorf("got %q", got)
	}
}

func TestUnresponsiveHostIsGivenUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	b := startJob(ctx, shell(1, `echo $PPID; exec sleep 3600`).withGrace(soon).on("", "a"))
	agent := b.read(t, 1)[0]
	_ = syscall.Kill(must(strconv.Atoi(agent)), syscall.SIGSTOP)
	for !strings.Contains(string(must(os.ReadFile("/proc/"+agent+"/stat"))), ") T ") {
		time.Sleep(time.Millisecond)
	}
	cancel()
	_, err := b.wait()
	wantError(t, err, "canceled", "host a: it has not reported the end of its ranks")
}

func TestSilentAgentIsGivenUp(t *testing.T) {
	job := shell(1, `sleep 1.1; echo quiet >&2; sleep 0.3; kill -STOP $PPID; exec sleep 3600`).on("", "a")
	job.pulse = 150 * time.Millisecond
	_, stderr, err := capture(t, job)
	wantError(t, err, "host a: gorun's agent there has been silent for 900ms")
	if !strings.HasPrefix(stderr, "quiet") {
		t.Error("it was given up while only its rank was quiet")
	}
}

func TestLoginsThatGoWrong(t *testing.T) {
	const greeted = `echo gorun-shell Plan9 mips; read path; `
	for login, mentions := range map[string][]string{
		`echo noise; echo refused >&2; exit 255`:         {"cannot log in: ssh ended (exit status 255)", "\n  refused"},
		`seq 100000; exit 1`:                             {"\n  100000"},
		greeted + `echo unknown flag >&2; exit 2`:        {"cannot start gorun there", "unknown flag"},
		greeted + `echo gorun-agent v9; exec cat`:        {"gorun there is v9, and here " + identity()},
		greeted + `echo "$AGENT"; echo Good day; read x`: {"garbled", "Good day"},
	} {
		t.Setenv("AGENT", agentGreeting+identity())
		stdout, _, err := capture(t, shell(2, "echo started").on(login, "localhost", "a"))
		wantError(t, err, append(mentions, "host a: ")...)
		if stdout != "" || len(err.Error()) > 500 {
			t.Errorf("%s: printed %q, and an error of %d bytes", login, stdout, len(err.Error()))
		}
	}
	job := shell(1, "").on(greeted, "a")
	job.Copy = true
	wantError(t, Run(t.Context(), job), "cannot copy programs for Linux", "to Plan9 mips")

	job = shell(1, "").on(`read answer`, "a")
	job.loginLimit = soon
	wantError(t, Run(t.Context(), job), "host a: cannot log in: no answer in 20ms")
}

func TestSignalEndsALogin(t *testing.T) {
	b := startJob(t.Context(), shell(1, "").on("exec sleep 3600", "a"))
	b.signals <- syscall.SIGCONT
	b.signals <- syscall.SIGINT
	if _, err := b.wait(); !errors.Is(err, Interrupted(syscall.SIGINT)) {
		t.Errorf("got %v", err)
	}
}

func TestRemoteProgramErrorsKeepTheirKind(t *testing.T) {
	unfit := t.TempDir() + "/unfit"
	if err := os.WriteFile(unfit, []byte("text"), 0o700); err != nil {
		t.Fatal(err)
	}
	for path, missing := range map[string]bool{"./missing": true, unfit: false} {
		err := Run(t.Context(), Job{Ranks: 1, Path: path, Stdout: io.Discard}.on("", "a"))
		if _, ok := errors.AsType[*ProgramError](err); !ok || errors.Is(err, ErrNotFound) != missing {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestCopyLeavesNothing(t *testing.T) {
	temp := t.TempDir()
	job := shell(1, `readlink /proc/$$/exe /proc/$PPID/exe | sed "s|$TMPDIR/[^/]*||"`).on("export TMPDIR="+temp, "a")
	job.Copy = true
	wantLines(t, job, "/bin/sh", "/gorun")
	if left := must(os.ReadDir(temp)); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}
