// Command gorun runs a program as the ranks of a job:
//
//	gorun -n 4 ./prog args
//
// The program is any executable, or a Go package or files to build first.
// See gorun --help and docs/gorun.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/gorun-hpc/gorun/internal/config"
	"github.com/gorun-hpc/gorun/internal/launch"
)

// Exit statuses of gorun's own, as shells use them.
const (
	statusFailed        = 1
	statusUsage         = 2
	statusNotExecutable = 126
	statusNotFound      = 127
	statusSignal        = 128 // plus its number
)

func main() {
	err := run(os.Args[1:])
	status := exitStatus(err)
	if err != nil && !errors.Is(err, syscall.EPIPE) { // after "| head", nobody wants to know
		report(err)
	}
	os.Exit(status)
}

func run(args []string) error {
	opts, err := parseArgs(args)
	switch {
	case err != nil:
		return usageError{err}
	case opts.help:
		_, err := fmt.Print(helpText())
		return err
	case opts.version:
		_, err := fmt.Println("gorun", version(), runtime.Version())
		return err
	}
	if _, err := config.FromEnv(); err != nil {
		return usageError{err}
	}

	signals := catchSignals()
	defer signal.Stop(signals) // the last message may block, and must be interruptible
	program, err := prepare(opts.command, signals)
	if err != nil {
		return err
	}
	defer func() {
		if err := program.Remove(); err != nil {
			report(err)
		}
	}()
	catchSuspend(signals)
	return launch.Run(context.Background(), launch.Job{
		Ranks: opts.ranks, Path: program.Path, Args: program.Args, Env: opts.environ,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		TagOutput: opts.tagOutput, Bind: opts.bind, Signals: signals,
	})
}

func exitStatus(err error) int {
	if failure, ok := errors.AsType[*launch.RankError](err); ok {
		return failure.Status
	}
	if sig, ok := errors.AsType[interrupted](err); ok {
		return statusSignal + int(sig)
	}
	_, unfit := errors.AsType[*launch.ProgramError](err)
	_, misused := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return 0
	case misused:
		return statusUsage
	case errors.Is(err, launch.ErrNotFound):
		return statusNotFound
	case unfit:
		return statusNotExecutable
	case errors.Is(err, syscall.EPIPE):
		return statusSignal + int(syscall.SIGPIPE)
	}
	return statusFailed
}

func report(err error) { fmt.Fprintln(os.Stderr, "gorun:", err) }

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
