package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// buildProgram builds sources, which are one package or its files, into a new
// temporary folder.
func buildProgram(ctx context.Context, sources, args []string, diagnostics io.Writer) (*Program, error) {
	what := strings.Join(sources, " ")
	name, err := packageName(ctx, sources)
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return nil, &ProgramError{what, fmt.Errorf("the go command, needed to build it, was %w in PATH", ErrNotFound)}
	case err != nil:
		return nil, fmt.Errorf("cannot build %s: %w", what, err)
	case name != "main":
		return nil, &ProgramError{what, fmt.Errorf("it is package %s, not a main package", name)}
	}

	p := &Program{Args: args}
	if p.temp, err = os.MkdirTemp(os.Getenv("GOTMPDIR"), "gorun-"); err != nil {
		return nil, fmt.Errorf("cannot build %s: %w", what, err)
	}
	if p.Path, err = compile(ctx, sources, p.temp, diagnostics); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot build %s: %w", what, err), p.Remove())
	}
	return p, nil
}

// compile returns the path of the executable, which the go command names.
func compile(ctx context.Context, sources []string, temp string, diagnostics io.Writer) (string, error) {
	bin := filepath.Join(temp, "bin")
	cmd := goCommand(ctx, []string{"build", "-buildvcs=false", "-o", bin + "/"}, sources)
	cmd.Env = append(os.Environ(), "GOTMPDIR="+temp) // so that an interrupted build leaves nothing
	cmd.Stdout, cmd.Stderr = diagnostics, diagnostics
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("go build: %w", err)
	}
	built, err := os.ReadDir(bin)
	if err != nil || len(built) != 1 {
		return "", errors.Join(errors.New("go build did not write one executable"), err)
	}
	return filepath.Join(bin, built[0].Name()), nil
}

// packageName returns the name in the package clause of sources.
func packageName(ctx context.Context, sources []string) (string, error) {
	out, err := goCommand(ctx, []string{"list", "-find", "-buildvcs=false", "-f", "{{.Name}}"}, sources).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		return "", errors.New(strings.TrimSpace(string(exit.Stderr)))
	}
	if err != nil {
		return "", err
	}
	names := strings.Fields(string(out))
	if len(names) != 1 {
		return "", fmt.Errorf("it matches %d packages, not one", len(names))
	}
	return names[0], nil
}

func goCommand(ctx context.Context, args, sources []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", slices.Concat(args, []string{"--"}, sources)...)
	// The group takes the compilers along when the build is cancelled.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}
