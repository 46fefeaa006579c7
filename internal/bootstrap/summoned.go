package bootstrap

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/reach"
)

// defaultPatience is how long ranks wait for each other, unless GORUN_JOIN_TIMEOUT is set.
const defaultPatience = 2 * time.Minute

// answer joins the job that s describes.
func (s summons) answer(ctx context.Context, scope reach.Scope) (job Job, err error) {
	r := &rendezvous{summons: s}
	if r.patience, err = patienceFromEnv(); err != nil {
		return nil, err
	}
	if r.machine, err = thisMachine(); err != nil {
		return nil, err
	}
	if s.pmi {
		return r.attendWithPMI(ctx, scope)
	}
	// A rank's children inherit its variables, and would wait for a rank 0 that has
	// stopped waiting for them.
	mark := fmt.Sprintf("%d of %v", s.rank, signOf(s.name))
	if os.Getenv(envJoined) == mark {
		return nil, errs.Invalidf("%s=%q: this process is the child of a rank, which has joined already (%s)", envJoined, mark, howToRunAlone)
	}
	if job, err = r.attendAt(ctx, scope, nil); err != nil {
		return nil, err
	}
	return job, os.Setenv(envJoined, mark)
}

// attendWithPMI finalizes as soon as the ranks have met, since a Go program has no
// way to do so as it exits. mpiexec kills the neighbours of a rank that exits before.
func (r *rendezvous) attendWithPMI(ctx context.Context, scope reach.Scope) (Job, error) {
	opening, cancel := withPatience(ctx, r.patience)
	defer cancel()
	store, err := openPMI(opening)
	if err != nil {
		return nil, err
	}
	defer func() { _ = store.conn.Close() }()
	r.name = "PMI " + store.Job()
	job, err := r.attendAt(ctx, scope, store)
	if err != nil {
		return nil, err
	}
	closing, cancel := withPatience(context.WithoutCancel(ctx), r.patience)
	defer cancel()
	return job, store.Finalize(closing)
}

// attendAt chooses the venue and attends. If that needs a board and b is nil, it is a file.
func (r *rendezvous) attendAt(ctx context.Context, scope reach.Scope, b board) (_ Job, err error) {
	if r.secret, err = loadSecret(); err != nil {
		return nil, err
	}
	switch s := signOf(r.name); {
	case r.oneMachine:
		r.venue = localVenue{s}
	case r.host != "":
		r.venue = newNamedVenue(s, r.host, r.port)
	default:
		if b == nil {
			if b, err = newFileBoard(s); err != nil {
				return nil, err
			}
		}
		r.venue = postedVenue{s, scope, b}
	}
	return r.attend(ctx)
}

func patienceFromEnv() (time.Duration, error) {
	const most = 1000 * time.Hour
	if !isSet(envTimeout) {
		return defaultPatience, nil
	}
	text := os.Getenv(envTimeout)
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 || d > most {
		return 0, errs.Invalidf("%s=%q: want a time such as 30s or 10m, above 0 and up to 1000h", envTimeout, text)
	}
	return d, nil
}
