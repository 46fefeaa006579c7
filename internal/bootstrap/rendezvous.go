package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/gorun-hpc/gorun/internal/auth"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// A rendezvous is how ranks meet when gorun is not there to serve them. Rank 0 waits
// at a venue until all have come, closes it, and from then on serves the Hub.
type rendezvous struct {
	summons
	venue    venue
	secret   userSecret
	machine  machineID
	patience time.Duration
	skew     uint32 // for auth.Member
}

// The pause between attempts to reach rank 0 grows from the first to the last.
const (
	firstPause = 2 * time.Millisecond
	lastPause  = time.Second
)

// A lateError is the cause of a context from withPatience that has run out.
type lateError time.Duration

func (e lateError) Error() string {
	return fmt.Sprintf("%v: gave up after %v (%s)", errs.ErrPeerFailed, time.Duration(e), envTimeout)
}

func (e lateError) Unwrap() error { return errs.ErrPeerFailed }

func withPatience(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, d, lateError(d))
}

// member encrypts between machines whatever the settings: little passes here, and a
// later Init may ask for it.
func (r *rendezvous) member() auth.Member {
	return auth.Member{Key: r.secret.Key, Purpose: "rendezvous of " + r.name, Rank: r.rank, Encrypt: !r.oneMachine, Skew: r.skew}
}

// jobSecret differs from run to run, even if the job's name does not.
func (r *rendezvous) jobSecret(nonce []byte) string {
	return fmt.Sprintf("%x", r.secret.MAC([]byte("job's secret"), []byte(r.name), nonce))
}

func (r *rendezvous) attend(ctx context.Context) (Job, error) {
	if r.rank == 0 {
		return r.serve(ctx)
	}
	conn, err := r.findHost(ctx)
	if err != nil {
		return nil, err
	}
	// Rank 0 is waiting already, so it runs out of patience first, and says who is missing.
	ctx, cancel := withPatience(ctx, r.patience+signLimit)
	defer cancel()
	job := r.newJob(conn)
	err = interruptibly(ctx, conn, func() error {
		admission, err := job.ask(arrivalFrame(r.size, r.machine), kindAdmission)
		if err != nil {
			return fmt.Errorf("%w: rank 0 ended the wait for the others: %w", errs.ErrPeerFailed, err)
		}
		job.secret = keyFrom(r.jobSecret(admission.body))
		return job.greet()
	})
	if err != nil {
		_ = conn.Close() // under TLS this fails if rank 0 has gone
		return nil, err
	}
	go job.listen(func() {})
	return job, nil
}

func (r *rendezvous) newJob(conn net.Conn) *launchedJob {
	job := newLaunchedJob(conn, place{rank: r.rank, size: r.size}, r.parent)
	job.hosted = true
	return job
}

// findHost returns a connection to rank 0, which may start later than this rank.
func (r *rendezvous) findHost(ctx context.Context) (net.Conn, error) {
	ctx, cancel := withPatience(ctx, r.patience)
	defer cancel()
	var last error
	for pause := firstPause; ; pause = min(pause*3/2, lastPause) {
		conn, err := r.knock(ctx)
		if _, final := errors.AsType[hopeless](err); final || err == nil {
			return conn, err
		}
		if last == nil || ctx.Err() == nil { // an attempt that was cut short says less
			last = err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: rank 0 was not found: %w", context.Cause(ctx), last)
		}
	}
}

func (r *rendezvous) knock(ctx context.Context) (net.Conn, error) {
	raw, err := r.venue.dial(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := r.member().Connect(ctx, raw, 0)
	if err == nil {
		return conn, nil
	}
	_ = raw.Close() // it is not wanted
	switch {
	case errors.Is(err, auth.ErrStranger):
		return nil, hopeless{fmt.Errorf("%w: rank 0 has another secret than this rank's, which is from %s: "+
			"give all hosts the same file there, or the same %s or %s", errs.ErrMismatch, r.secret.source, envSecretFile, envSecret)}
	case errors.Is(err, errs.ErrMismatch):
		return nil, hopeless{err}
	}
	return nil, err
}
