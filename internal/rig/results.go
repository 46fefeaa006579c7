package rig

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// An example is a program whose results have the same bits however its ranks are placed.
type example struct {
	pkg     string
	args    []string
	results *regexp.Regexp // matches the lines that hold them, and the number of ranks
}

var (
	heat = example{
		"examples/heat", strings.Fields("--size 96 --steps 100 --interval 50 --device cpu --output="),
		regexp.MustCompile(`(?m)\b(heat:|step |error |checksum ).*$`),
	}
	cg = example{
		"examples/cg", strings.Fields("--class S --exact"),
		regexp.MustCompile(`(?m)\b(cg:|iteration |zeta |verified ).*$`),
	}
	halos = regexp.MustCompile(`(\w+) +[1-9]\d* bytes of halos`)
)

// oneMachine holds the results of each example, by package and number of ranks.
var oneMachine sync.Map

// A Launcher returns a command that runs a program as the ranks of a job, and prints
// what they do.
type Launcher func(program string, args ...string) *exec.Cmd

// CompareExamples fails t unless the heat solver and CG, on the given number of ranks
// under launch, print the results that they do under gorun on one machine. It returns
// the sorted names of the transports that carried the heat solver's messages.
func CompareExamples(t *testing.T, ranks int, launch Launcher) (transports []string) {
	t.Helper()
	for _, match := range halos.FindAllStringSubmatch(heat.compare(t, ranks, launch), -1) {
		transports = append(transports, match[1])
	}
	cg.compare(t, ranks, launch)
	slices.Sort(transports)
	return transports
}

func (e example) compare(t *testing.T, ranks int, launch Launcher) (output string) {
	t.Helper()
	key := fmt.Sprint(e.pkg, ranks)
	if _, known := oneMachine.Load(key); !known {
		results, _ := e.run(t, func(program string, args ...string) *exec.Cmd {
			return exec.Command(Build(t, "cmd/gorun"), append([]string{"-n", strconv.Itoa(ranks), program}, args...)...)
		})
		oneMachine.Store(key, results)
	}
	want, _ := oneMachine.Load(key)
	got, output := e.run(t, launch)
	if got != want {
		t.Errorf("%s printed\n%s\nand on one machine\n%s", e.pkg, output, want)
	}
	return output
}

func (e example) run(t *testing.T, launch Launcher) (results, output string) {
	t.Helper()
	cmd := launch(Build(t, e.pkg), e.args...)
	out, err := cmd.CombinedOutput()
	lines := e.results.FindAllString(string(out), -1)
	if err != nil || len(lines) < 4 {
		t.Fatalf("%v: %v, with %d lines of results\n%s", cmd, err, len(lines), out)
	}
	return strings.Join(lines, "\n"), string(out)
}
