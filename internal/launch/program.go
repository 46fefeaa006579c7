package launch

import (
	"context"
	"errors"
	"fmt"
	"go/build"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Program is an executable and its arguments.
type Program struct {
	Path string
	Args []string
	temp string // the folder that Path was built in, if it was
}

// Prepare turns a command line, which is not empty, into a Program. The line
// starts with an executable, or with a Go package or .go files, which Prepare
// builds; the compiler's messages go to diagnostics. The caller calls Remove
// when the program has run.
func Prepare(ctx context.Context, line []string, diagnostics io.Writer) (*Program, error) {
	name, args := line[0], line[1:]
	info, statErr := os.Stat(name)
	isDir := statErr == nil && info.IsDir()

	if strings.HasSuffix(name, ".go") && !isDir {
		files := 0
		for ; files < len(line) && strings.HasSuffix(line[files], ".go"); files++ {
			if _, err := os.Stat(line[files]); err != nil {
				return nil, lookupError(line[files], err)
			}
		}
		return buildProgram(ctx, line[:files], line[files:], diagnostics)
	}

	_, lookErr := lookPath(name)
	isPath := build.IsLocalImport(name) || filepath.IsAbs(name)
	switch {
	case lookErr == nil:
		return &Program{Path: name, Args: args}, nil
	case isDir && isPath:
		return buildProgram(ctx, []string{name}, args, diagnostics)
	case isDir: // which the go command would take for an import path
		return buildProgram(ctx, []string{"./" + name}, args, diagnostics)
	case isPath || name == "" || !errors.Is(lookErr, ErrNotFound):
		return nil, lookErr
	case statErr == nil:
		return nil, &ProgramError{name, fmt.Errorf("%w in PATH; for the file here, write ./%s", ErrNotFound, name)}
	}

	// All that is left is an import path.
	if _, err := packageName(ctx, []string{name}); err != nil {
		return nil, &ProgramError{name, fmt.Errorf("%w as an executable, nor as a Go package (%w)", ErrNotFound, err)}
	}
	return buildProgram(ctx, []string{name}, args, diagnostics)
}

// Built reports whether Prepare built the program, which no other machine then has.
func (p *Program) Built() bool { return p.temp != "" }

// Remove deletes what Prepare built.
func (p *Program) Remove() error {
	if !p.Built() {
		return nil
	}
	return os.RemoveAll(p.temp)
}

func lookPath(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", lookupError(name, err)
	}
	return path, nil
}

func lookupError(name string, err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return &ProgramError{name, ErrNotFound}
	}
	if errors.Is(err, fs.ErrPermission) {
		return &ProgramError{name, fmt.Errorf("not executable: %w", fs.ErrPermission)}
	}
	return &ProgramError{name, errors.Unwrap(err)} // the wrapper only repeats the name
}

// unfitProgram returns a ProgramError if the failure to start a file that exists
// lies with the file, and nil if it lies with the machine.
func unfitProgram(name string, err error) error {
	switch {
	case errors.Is(err, syscall.ENOEXEC):
		return &ProgramError{name, errors.New("neither a binary for this machine nor a script with a #! line")}
	case errors.Is(err, syscall.ENOENT):
		return &ProgramError{name, fmt.Errorf("its interpreter was %w", ErrNotFound)}
	case errors.Is(err, syscall.EACCES), errors.Is(err, syscall.ETXTBSY):
		return &ProgramError{name, errors.Unwrap(err)}
	}
	return nil
}
