package collectivetest_test

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

//go:embed inner_test.go
var innerSource string

// again runs this test binary by a relative path, and returns what it printed.
func again(t *testing.T, args ...string) string {
	t.Helper()
	binary, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), "./"+filepath.Base(binary), append([]string{"-test.timeout=1m", "-test.paniconexit0"}, args...)...)
	cmd.Dir, cmd.Env = filepath.Dir(binary), append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	output, _ := cmd.CombinedOutput() // the output has the verdict
	return string(output)
}

// locate replaces each "at:NAME" in pattern with the line that has that comment.
func locate(pattern string) string {
	return regexp.MustCompile(`at:\w+`).ReplaceAllStringFunc(pattern, func(name string) string {
		line := slices.IndexFunc(strings.Split(innerSource, "\n"), func(line string) bool { return strings.HasSuffix(line, name) })
		return fmt.Sprintf("inner_test.go:%d:", line+1)
	})
}

func underRace() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestReports(t *testing.T) {
	const both, goroutines, processes = "goroutines processes", "goroutines", "processes"
	for _, test := range []struct {
		name, kinds, verdict string
		first                string   // a pattern for the start of the test's log
		later                []string // and for the rest
		returns              bool
		flags                []string
	}{
		{name: "fatal", kinds: both, verdict: "FAIL", first: `at:fatal rank 1: the cause\n {8}in two lines\n`,
			later: []string{`rank 1: failed: true`, `at:wait rank 0: Recv from 1`, `at:wait rank 2: Recv from 1`}},
		{name: "error", kinds: both, verdict: "FAIL", first: `at:error rank 2: wrong\n`, returns: true,
			later: []string{`rank 0: went on, failed: false`, `rank 2: went on, failed: true`}},
		{name: "panic", kinds: both, verdict: "FAIL", first: `at:panic rank 1: panic: assignment to entry in nil map\n +goroutine`},
		{name: "goexit", kinds: both, verdict: "FAIL", first: `.* rank 1: its goroutine exited`},
		{name: "setenv", kinds: goroutines, verdict: "FAIL", first: `at:setenv rank 1: a rank cannot call Setenv`},
		{name: "skip", kinds: both, verdict: "SKIP", first: `at:skip rank 1: no GPU\n.* rank 1: skipped: true\n---`},
		{name: "failedskip", kinds: both, verdict: "FAIL"},
		{name: "context", kinds: both, verdict: "FAIL", later: []string{`rank 0: woken`, `rank 2: woken`}},
		{name: "cleanup", kinds: both, verdict: "FAIL", first: `.* rank 0: first: context canceled\n.* rank 0: panic: in Cleanup`,
			later: []string{`rank 0: last`}},
		{name: "log", kinds: both, verdict: "PASS", first: `at:log rank 2: TestInner/\w+/log world true\n`, returns: true,
			flags: []string{"-greeted", "world", "-test.count", "1", "-test.short"},
			later: []string{`=== ATTR +\S+ key value`, `rank 2: one\n`, `rank 2: two\n`, `on stdout\n`}},
		{name: "exit", kinds: processes, verdict: "FAIL", first: `at:run rank 1: its process exited with status 3\n +last words\n`,
			later: []string{`at:wait rank 0: Recv from 1`}},
		{name: "exit0", kinds: both, verdict: "FAIL", first: `.* rank 1: panic: unexpected call to os.Exit\(0\)`},
		{name: "kill", kinds: processes, verdict: "FAIL", first: `at:run rank 1: its process was killed by SIGKILL`},
		{name: "quiet", kinds: processes, verdict: "FAIL", later: []string{`at:run rank 2: its process ended\n`}},
		{name: "race", kinds: processes, verdict: "FAIL", first: `rank 1: the test failed in this process, by a data race`, returns: true,
			later: []string{`WARNING: DATA RACE`}},
		{name: "hang", kinds: both, verdict: "FAIL", flags: []string{"-test.timeout=5s"},
			first: `at:run the test is about to time out, and ranks 0, 2 had not finished\n`,
			later: []string{`at:hang rank 0: Recv from 2, tag 7`, `rank 2: did not end when it was stopped\n(.*\n){1,5}.*ignoreStop`}},
		{name: "outer", kinds: processes, verdict: "FAIL", later: []string{`through the test's t`}},
		{name: "none", kinds: both, verdict: "FAIL", first: `at:none .*invalid argument: 0 ranks`},
		{name: "nil", kinds: both, verdict: "FAIL", first: `.*the function is nil`},
		{name: "option", kinds: both, verdict: "FAIL", first: `.*option 0 is nil`},
		{name: "astray", kinds: processes, verdict: "FAIL", first: `.* rank 0: its process ended without coming to this call`},
		{name: "resized", kinds: processes, verdict: "FAIL", first: `rank 0: came to a call for 2 ranks, and not 1`},
	} {
		for kind := range strings.FieldsSeq(test.kinds) {
			name := kind + "/" + test.name
			t.Run(name, func(t *testing.T) {
				if test.name == "race" && !underRace() {
					t.Skip("needs -race")
				}
				t.Parallel()
				output := again(t, append(test.flags, "-inner", "-test.v", "-test.run=^TestInner$/"+kind+"/^"+test.name+"$")...)
				patterns := append(test.later,
					"--- "+test.verdict+": TestInner/"+name+" ",
					"=== RUN +TestInner/"+name+`\n *`+test.first)
				for _, pattern := range patterns {
					if !regexp.MustCompile(locate(pattern)).MatchString(output) {
						t.Errorf("the output lacks %s", locate(pattern))
					}
				}
				if returned := strings.Contains(output, ": returned\n"); returned != test.returns {
					t.Errorf("the call returned: %t", returned)
				}
				if t.Failed() {
					t.Log(output)
				}
			})
		}
	}
}
