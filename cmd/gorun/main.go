// Command gorun runs a program as the ranks of a job:
//
//	gorun -n 4 ./prog args
//	gorun --hosts a:4,b:4 ./prog args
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
	if len(args) == 1 && args[0] == launch.AgentArg {
		return launch.Agent(os.Stdin, os.Stdout, catchSignals())
	}
	opts, err := parseArgs(args)
	switch {
	case err != nil:
		return usageError{err}
	case opts.help:
		_, err := fmt.Print(helpText())
		return err
	case opts.version:
		_, err := fmt.Println("gorun", launch.Version(), runtime.Version())
		return err
	}
	if _, err := config.FromEnv(); err != nil {
		return usageError{err}
	}

	signals := catchSignals()
	defer signal.Stop(signals) // the last message may block, and must be interruptible
	program, err := prepare(opts.command, signals)
	if opts.onlyElsewhere(err) {
		program = &launch.Program{Path: opts.command[0], Args: opts.command[1:]}
	} else if err != nil {
		return err
	}
	defer func() {
		if err := program.Remove(); err != nil {
			report(err)
		}
	}()
	catchSuspend(signals)
	return launch.Run(context.Background(), launch.Job{
		Ranks: opts.ranks, Path: program.Path, Args: program.Args, Env: opts.rankEnviron(),
		Hosts: opts.hosts, SSH: opts.ssh, Copy: opts.copy || program.Built(),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		TagOutput: opts.tagOutput, Bind: opts.bind, Signals: signals,
	})
}

func exitStatus(err error) int {
	if failure, ok := errors.AsType[*launch.RankError](err); ok {
		return failure.Status
	}
	if sig, ok := errors.AsType[launch.Interrupted](err); ok {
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
