package collectivetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/launch"
	"github.com/gorun-hpc/gorun/internal/reexec"
)

// journalVariable tells a rank the path of the journal.
const journalVariable = "GORUN_TEST_JOURNAL"

// RunProcesses is like [Run], but each rank is a process, as under gorun.
//
// It starts the test binary again for each rank. There the test runs from its
// start, passing over earlier calls of RunProcesses, until it comes to this one,
// where it calls fn and ends. So the code before the call runs once more for every
// rank, and has to come to the same call each time: in a loop over a map, give each
// case a subtest, or the ranks will run different ones. Ranks share no variables with
// each other or with the test, and each has its own t.TempDir.
//
// The ranks get the test's own flags and -short, but not -v. Their messages, and
// whatever they print, are logged when all have ended. Their coverage counts, and
// a data race in one fails the test.
func RunProcesses(t *testing.T, n int, fn func(t testing.TB, c *collective.Comm), opts ...collective.Option) {
	t.Helper()
	if fn == nil {
		t.Fatal("collectivetest.RunProcesses: the function is nil")
	}
	switch call := reexec.Next(t); {
	case call.LaunchedThis():
		beRank(t, n, fn, opts)
	case !reexec.IsRank():
		launchRanks(t, n, call)
	}
}

func launchRanks(t *testing.T, n int, call reexec.Call) {
	t.Helper()
	// Ranks start in another directory if the test has changed its own.
	dir, err := filepath.Abs(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	log, err := openJournal(filepath.Join(dir, "journal"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = log.Close() }() // its writes are checked

	j := newJob(t, nil)
	defer j.release()
	signals := make(chan os.Signal, 1)
	j.beforeTimeout(t, func() {
		log.record(event{kind: timedOut})
		signals <- syscall.SIGTERM
		j.stop(errTimedOut, j.patience*3/2) // the ranks give up first, and say where they are
	})
	var output bytes.Buffer
	outcome := call.Launch(j.waiting, launch.Job{
		Ranks: n, Args: []string{"-test.paniconexit0"},
		// A rank that is killed cannot remove its own t.TempDir.
		Env:    []string{journalVariable + "=" + log.Name(), "GOTMPDIR=" + dir},
		Stdout: &output, Stderr: &output, TagOutput: true, Signals: signals,
	})

	culprit, started := errors.AsType[*launch.RankError](outcome)
	if outcome != nil && !started && !errors.Is(outcome, context.Canceled) {
		t.Fatalf("collectivetest.RunProcesses: %v", outcome)
	}
	events, err := log.events()
	if err != nil {
		t.Fatal(err)
	}
	report := newReport(t, n)
	for _, e := range complete(events, byRank(output.String(), n), culprit, report.call) {
		report.add(e)
	}
	report.conclude(nil)
}

// byRank sorts tagged output into what each rank printed.
func byRank(output string, n int) []string {
	printed := make([][]byte, n)
	for line := range strings.Lines(output) {
		var rank int
		if _, err := fmt.Sscanf(line, "[%d]", &rank); err == nil {
			_, text, _ := strings.Cut(line, " ")
			printed[rank] = append(printed[rank], text...)
		}
	}
	texts := make([]string, n)
	for rank := range texts {
		texts[rank] = string(printed[rank])
	}
	return texts
}

// complete adds to events what ranks could not record: their deaths, and what they
// printed. culprit is the exit that the launcher puts a failure down to, or nil.
func complete(events []event, printed []string, culprit *launch.RankError, call string) []event {
	for rank, output := range printed {
		seen, next := map[kind]bool{}, 0
		for i, e := range events {
			if e.kind == timedOut {
				seen[signalled] = true
			} else if e.rank == rank {
				seen[e.kind], next = true, i+1
			}
		}
		if seen[ended] || seen[signalled] {
			if output != "" {
				events = append(events, event{message, rank, "", "printed:\n" + output})
			}
			continue
		}

		text, blamed := "its process ended", culprit != nil && culprit.Rank == rank
		if blamed {
			text = strings.Replace(culprit.Error(), fmt.Sprintf("rank %d", rank), "its process", 1)
		}
		if !seen[arrived] {
			text += " without coming to this call: the test must take the same course each time that it runs"
		}
		// The death that the trouble began with goes before its effects.
		if !blamed {
			next = len(events)
		}
		events = slices.Insert(events, next, event{message, rank, call, text + "\n" + output}, event{kind: fatal, rank: rank})
	}
	return events
}
