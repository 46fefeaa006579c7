package collectivetest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/collective/collectivetest"
)

// attend runs n ranks that each leave a file named for label, and checks the files.
// Processes inherit the variable that names the directory.
func attend(t *testing.T, run runner, n int, label string) {
	t.Helper()
	dir := os.Getenv("ATTENDANCE")
	file := func(rank int) string { return filepath.Join(dir, fmt.Sprintf("%x-%s-%d", t.Name(), label, rank)) }
	run(t, n, func(t testing.TB, c *collective.Comm) {
		sum, err := collective.AllreduceValue(t.Context(), c, 1, collective.Sum)
		must(t, err)
		f, err := os.OpenFile(file(c.Rank()), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		must(t, err)
		_, err = fmt.Fprint(f, sum)
		must(t, err)
		must(t, f.Close())
	})
	for rank := range n {
		if got, err := os.ReadFile(file(rank)); string(got) != fmt.Sprint(n) {
			t.Errorf("%s: rank %d wrote %q (%v), want %d", label, rank, got, err, n)
		}
	}
}

func takeAttendance(t *testing.T) {
	if os.Getenv("ATTENDANCE") == "" {
		t.Setenv("ATTENDANCE", t.TempDir())
	}
}

func TestEachCallRunsOnce(t *testing.T) {
	takeAttendance(t)
	inBothKinds(t, func(t *testing.T, run runner) {
		attend(t, run, 2, "before")
		for _, name := range []string{"a b", "a b", "", "x/y", `(+[\|$`, "é\x00"} {
			t.Run(name, func(t *testing.T) { attend(t, run, 1, "") })
		}
		for _, n := range []int{1, 3} {
			attend(t, run, n, fmt.Sprint(n))
		}
	})
}

func TestParallel(t *testing.T) {
	takeAttendance(t)
	inBothKinds(t, func(t *testing.T, run runner) {
		for range 2 {
			t.Run("", func(t *testing.T) {
				t.Parallel()
				attend(t, run, 2, "")
			})
		}
	})
}

func TestChdir(t *testing.T) {
	takeAttendance(t)
	if os.Getenv("EXPECTED_DIR") == "" {
		parent, err := filepath.Abs("..")
		must(t, err)
		t.Setenv("EXPECTED_DIR", parent)
	}
	t.Chdir("..")
	collectivetest.RunProcesses(t, 1, func(t testing.TB, _ *collective.Comm) {
		if dir, err := os.Getwd(); dir != os.Getenv("EXPECTED_DIR") {
			t.Errorf("the rank is in %s (%v)", dir, err)
		}
	})
}

func TestRepeatedFromARelativePath(t *testing.T) {
	output := again(t, "-test.v", "-test.count=2", "-test.run=^TestChdir$")
	if strings.Count(output, "--- PASS: TestChdir") != 2 || strings.Contains(output, "printed") {
		t.Error(output)
	}
}

func TestEveryProcessCleansUp(t *testing.T) {
	takeAttendance(t)
	dir, rank := os.Getenv("ATTENDANCE"), os.Getenv("GORUN_RANK")
	if rank != "" {
		t.Cleanup(func() { must(t, os.Mkdir(filepath.Join(dir, rank), 0o700)) })
	}
	collectivetest.RunProcesses(t, 2, func(testing.TB, *collective.Comm) {})
	left, err := filepath.Glob(filepath.Join(dir, "*"))
	if !slices.Equal(left, []string{filepath.Join(dir, "0"), filepath.Join(dir, "1")}) {
		t.Errorf("the ranks left %v (%v)", left, err)
	}
}
