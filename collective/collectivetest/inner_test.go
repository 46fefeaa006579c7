package collectivetest_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/collective/collectivetest"
)

// TestInner holds the tests that are meant to fail. The others run it in a process
// of its own and read its output, in which a comment "at:NAME" here names a line.

var (
	inner   = flag.Bool("inner", false, "run the tests that are meant to fail")
	greeted = flag.String("greeted", "", "a flag that ranks must get")
)

type (
	body   = func(testing.TB, *collective.Comm)
	runner = func(*testing.T, int, body, ...collective.Option)
)

func inBothKinds(t *testing.T, test func(*testing.T, runner)) {
	t.Run("goroutines", func(t *testing.T) { test(t, collectivetest.Run) })
	t.Run("processes", func(t *testing.T) { test(t, collectivetest.RunProcesses) })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// meet returns on rank 1 once the others have sent it word. Unlike a barrier, they
// cannot still be waiting in it when rank 1 stops them.
func meet(t testing.TB, c *collective.Comm) {
	if c.Rank() != 1 {
		must(t, c.Send(t.Context(), collective.Buffer{}, 1, 1))
		return
	}
	for range c.Size() - 1 {
		_, err := c.Recv(t.Context(), collective.Buffer{}, collective.AnySource, 1)
		must(t, err)
	}
}

// onRankOne has the other ranks wait for a message that never comes.
func onRankOne(f func(testing.TB)) body {
	return func(t testing.TB, c *collective.Comm) {
		meet(t, c)
		if c.Rank() == 1 {
			f(t)
		}
		_, err := c.Recv(t.Context(), collective.Buffer{}, 1, 0)
		must(t, err) // at:wait
	}
}

func ignoreStop() { time.Sleep(time.Hour) }

func race() {
	shared, done := 0, make(chan struct{})
	go func() { shared++; close(done) }()
	shared++
	<-done
}

var innerBodies = map[string]body{
	"fatal": onRankOne(func(t testing.TB) {
		t.Cleanup(func() { t.Log("failed:", t.Failed()) })
		t.Fatalf("the %s\nin two lines", "cause") // at:fatal
	}),
	"error": func(t testing.TB, c *collective.Comm) {
		if c.Rank() == 2 {
			t.Error("wrong") // at:error
		}
		must(t, c.Barrier(t.Context()))
		t.Logf("went on, failed: %t", t.Failed())
	},
	"panic": onRankOne(func(testing.TB) {
		var m map[int]int
		m[0]++ //nolint:staticcheck // at:panic
	}),
	"goexit": onRankOne(func(testing.TB) { runtime.Goexit() }),
	"setenv": onRankOne(func(t testing.TB) { t.Setenv("A", "b") }), // at:setenv
	"skip": onRankOne(func(t testing.TB) {
		t.Cleanup(func() { t.Log("skipped:", t.Skipped()) })
		t.Skip("no GPU") // at:skip
	}),
	"failedskip": onRankOne(func(t testing.TB) { t.Fail(); t.SkipNow() }),
	"context": func(t testing.TB, c *collective.Comm) {
		meet(t, c)
		if c.Rank() == 1 {
			t.FailNow()
		}
		<-t.Context().Done()
		t.Log("woken")
	},
	"cleanup": func(t testing.TB, c *collective.Comm) {
		if c.Rank() == 0 {
			t.Cleanup(func() { t.Log("last") })
			t.Cleanup(func() { panic("in Cleanup") })
			t.Cleanup(func() { t.Log("first:", t.Context().Err()) })
		}
		t.Cleanup(func() { must(t, c.Barrier(context.WithoutCancel(t.Context()))) })
	},
	"log": func(t testing.TB, c *collective.Comm) {
		if c.Rank() == 2 {
			t.Log(t.Name(), *greeted, testing.Short()) // at:log
			t.Attr("key", "value")
			_, _ = fmt.Fprint(t.Output(), "one\ntw")
			_, _ = fmt.Fprint(t.Output(), "o")
			fmt.Println("on stdout")
		}
	},

	"exit":  onRankOne(func(testing.TB) { fmt.Println("last words"); os.Exit(3) }),
	"exit0": onRankOne(func(testing.TB) { os.Exit(0) }), // at:exit0
	"kill":  onRankOne(func(testing.TB) { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL); ignoreStop() }),
	"quiet": func(_ testing.TB, c *collective.Comm) {
		if c.Rank() == 2 {
			syscall.Exit(0)
		}
	},
	"race": func(_ testing.TB, c *collective.Comm) {
		if c.Rank() == 1 {
			race()
		}
	},
	"hang": func(t testing.TB, c *collective.Comm) {
		switch c.Rank() {
		case 0:
			_, err := c.Recv(t.Context(), collective.Buffer{}, 2, 7)
			must(t, err) // at:hang
		case 2:
			ignoreStop()
		}
	},
}

func TestInner(t *testing.T) {
	if !*inner {
		t.Skip("other tests run this one")
	}
	inBothKinds(t, func(t *testing.T, run runner) {
		for name, fn := range innerBodies {
			t.Run(name, func(t *testing.T) {
				run(t, 3, fn) // at:run
				t.Log("returned")
			})
		}
		t.Run("outer", func(t *testing.T) {
			run(t, 1, func(testing.TB, *collective.Comm) { t.Error("through the test's t") })
		})
		t.Run("none", func(t *testing.T) { run(t, 0, innerBodies["log"]) }) // at:none
		t.Run("nil", func(t *testing.T) { run(t, 1, nil) })
		t.Run("option", func(t *testing.T) { run(t, 1, innerBodies["log"], nil) })
		t.Run("astray", func(t *testing.T) {
			if os.Getenv("GORUN_RANK") == "" {
				run(t, 2, innerBodies["log"])
			}
		})
		t.Run("resized", func(t *testing.T) { run(t, 1+len(os.Getenv("GORUN_RANK")), innerBodies["log"]) })
	})
}
