package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// inProject moves the test to a module of good and bad programs, and checks when
// it ends that gorun has left no temporary files.
func inProject(t *testing.T) {
	project, temp := t.TempDir(), t.TempDir()
	for name, text := range map[string]string{
		"go.mod":          "module example.test/app\ngo 1.26\n",
		"main.go":         "package main\nimport \"os\"\nfunc main() { say(\"root \" + os.Getenv(\"GORUN_RANK\") + os.Args[1]) }\n",
		"say.go":          "package main\nimport \"os\"\nfunc say(s string) { os.Stdout.WriteString(s + \"\\n\") }\n",
		"a tool/main.go":  "package main\nfunc main() {}\n",
		"cmd/fail/f.go":   "package main\nimport \"os\"\nfunc main() { os.Exit(5) }\n",
		"cmd/broken/b.go": "package main\nfunc main() { misspelt() }\n",
		"lib/lib.go":      "package lib\n",
		"text":            "echo ran\n",
		"no-shebang.sh":   "echo ran\n",
		"bad-shebang.sh":  "#!/no/such/shell\n",
		"slow/go.sh":      "#!/bin/sh\n[ $1 = build ] || exec echo main\nmkdir $GOTMPDIR/work; kill -TERM $PPID; sleep 3600\n",
	} {
		mode := os.FileMode(0o644)
		if strings.HasSuffix(name, ".sh") {
			mode = 0o755
		}
		path := filepath.Join(project, name)
		check(os.MkdirAll(filepath.Dir(path), 0o755))
		check(os.WriteFile(path, []byte(text), mode))
	}
	t.Chdir(project)
	t.Setenv("TMPDIR", temp)
	t.Setenv("GOTMPDIR", "")
	t.Setenv("GOPROXY", "off")
	t.Setenv("GOWORK", "off")
	t.Cleanup(func() {
		if left := must(os.ReadDir(temp)); len(left) > 0 {
			t.Errorf("gorun left %v", left)
		}
	})
}

func TestGoSourcesAreBuilt(t *testing.T) {
	inProject(t)
	for _, sources := range []string{".", "example.test/app", "main.go say.go", must(os.Getwd())} {
		line := append(append([]string{"-n", "2"}, strings.Fields(sources)...), "-arg")
		gorun(t, line...).start().expect("root 0-arg", "root 1-arg").exits(0)
	}
	gorun(t, "-n", "1", "a tool/main.go").start().exits(0)
	gorun(t, "-n", "1", "cmd/fail").start().exits(5, "rank 0 exited with status 5")
}

func TestBadPrograms(t *testing.T) {
	inProject(t)
	for _, test := range []struct {
		program string
		status  int
		mention string
	}{
		{"./missing", statusNotFound, "not found"},
		{"missing", statusNotFound, "not found"},
		{"", statusNotFound, "not found"},
		{"missing.go", statusNotFound, "not found"},
		{"example.test/app/missing", statusNotFound, "nor as a Go package"},
		{"no-shebang.sh", statusNotFound, "write ./no-shebang.sh"},
		{"./bad-shebang.sh", statusNotFound, "interpreter"},
		{"./text", statusNotExecutable, "not executable"},
		{"./no-shebang.sh", statusNotExecutable, "#!"},
		{"./lib", statusNotExecutable, "not a main package"},
		{"./cmd", statusFailed, "no Go files"},
		{"./cmd/broken", statusFailed, "undefined: misspelt"},
	} {
		gorun(t, "-n", "2", test.program).start().exits(test.status, test.program, test.mention)
	}
	t.Setenv("PATH", "")
	gorun(t, "-n", "2", ".").start().exits(statusNotFound, "the go command")
}

func TestSignalEndsABuild(t *testing.T) {
	inProject(t)
	check(os.Rename("slow/go.sh", "slow/go")) // signals gorun in the middle of a build
	t.Setenv("PATH", must(filepath.Abs("slow"))+":"+os.Getenv("PATH"))
	gorun(t, "-n", "1", ".").start().exits(statusSignal+int(syscall.SIGTERM), "SIGTERM")
}
