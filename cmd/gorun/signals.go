package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/gorun-hpc/gorun/internal/launch"
)

// catchSignals returns a channel of the signals that gorun passes on to ranks.
func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	if !signal.Ignored(syscall.SIGHUP) { // under nohup, ranks inherit the indifference
		signal.Notify(signals, syscall.SIGHUP)
	}
	// A closed stdout must be an error from Write, so that we live to clear up.
	// Ignoring SIGPIPE would do that too, but ranks would inherit it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signals
}

// catchSuspend makes Ctrl-Z and fg apply to the ranks too.
func catchSuspend(signals chan<- os.Signal) {
	signal.Notify(signals, syscall.SIGTSTP, syscall.SIGCONT)
}

// prepare is launch.Prepare, cut short by a signal.
func prepare(command []string, signals <-chan os.Signal) (*launch.Program, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var (
		program *launch.Program
		err     error
		done    = make(chan struct{})
	)
	go func() {
		defer close(done)
		program, err = launch.Prepare(ctx, command, os.Stderr)
	}()
	select {
	case <-done:
		return program, err
	case sig := <-signals:
		cancel()
		<-done
		cause := launch.Interrupted(sig.(syscall.Signal))
		if program != nil {
			return nil, errors.Join(cause, program.Remove())
		}
		return nil, cause
	}
}
