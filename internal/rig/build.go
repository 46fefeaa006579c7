package rig

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

const module = "github.com/gorun-hpc/gorun"

var built = struct {
	sync.Mutex
	paths map[string]string
}{paths: map[string]string{}}

// Build returns the executable of a package of this module, such as "cmd/gorun" or
// "examples/heat". All tests share one copy in build/rig, which the go command
// links again only when it is out of date.
func Build(t *testing.T, pkg string) string {
	t.Helper()
	built.Lock()
	defer built.Unlock()
	if built.paths[pkg] == "" {
		root := goCommand(t, "list", "-m", "-f", "{{.Dir}}", module)
		dir := filepath.Join(strings.TrimSpace(root), "build", "rig")
		defer lockDir(t, dir)()
		executable := filepath.Join(dir, path.Base(pkg))
		goCommand(t, "build", "-buildvcs=false", "-o", executable, path.Join(module, pkg))
		built.paths[pkg] = executable
	}
	return built.paths[pkg]
}

// lockDir makes dir, and keeps the tests of other packages out of it.
func lockDir(t *testing.T, dir string) (unlock func()) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	f, err := os.Open(dir)
	if err == nil {
		err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX)
	}
	if err != nil {
		t.Fatal(err)
	}
	return func() { _ = f.Close() }
}

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	var diagnostics strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Stderr = &diagnostics
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, &diagnostics)
	}
	return string(out)
}
