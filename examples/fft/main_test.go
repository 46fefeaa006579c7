package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/collective/collectivetest"
)

var quiet = log.New(io.Discard, "", 0)

// verifies returns the body of a rank that runs the program, and expects success.
func verifies(problem class) func(testing.TB, *collective.Comm) {
	return func(t testing.TB, c *collective.Comm) {
		var output strings.Builder
		if err := run(t.Context(), c, problem, log.New(&output, "", 0)); err != nil {
			t.Fatal(err)
		}
		if c.Rank() == 0 && !strings.Contains(output.String(), "\nverified ") {
			t.Errorf("no verdict in:\n%s", &output)
		}
	}
}

func testClass(t *testing.T, name string) {
	for _, ranks := range []int{1, 2, 3, 4, 8} {
		t.Run(fmt.Sprint("ranks=", ranks), func(t *testing.T) {
			collectivetest.Run(t, ranks, verifies(classes[name]))
		})
	}
}

func TestClassS(t *testing.T) { testClass(t, "S") }

func TestProcesses(t *testing.T) {
	collectivetest.RunProcesses(t, 3, verifies(classes["S"]))
}

func TestFlags(t *testing.T) {
	for args, want := range map[string]string{"": "S", "--class=w": "W"} {
		if got, err := parseClass(strings.Fields(args), quiet); err != nil || got != classes[want] {
			t.Errorf("%q: got %+v, %v", args, got, err)
		}
	}
	for args, want := range map[string]string{
		"--class=A": `--class "A": want S or W`,
		"--size=9":  "unknown flag: --size",
		"W":         `unexpected argument "W"`,
	} {
		if _, err := parseClass(strings.Fields(args), quiet); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
	var usage strings.Builder
	if _, err := parseClass([]string{"--help"}, log.New(&usage, "", 0)); !errors.Is(err, pflag.ErrHelp) || !strings.Contains(usage.String(), "--class") {
		t.Errorf("--help: got %v and %q", err, &usage)
	}
}
