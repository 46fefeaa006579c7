package bootstrap

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// launchedJob is the Job of a process that a Hub serves.
type launchedJob struct {
	place
	launcher int
	hosted   bool // the Hub is rank 0's
	conn     io.ReadWriteCloser
	in       *bufio.Reader

	answers chan answer // closed by listen, after it has set broken
	broken  error
	asked   atomic.Bool // an exchange has been sent and its answer not yet taken
	blamed  atomic.Bool // since the last exchange
}

type answer struct {
	parts [][]byte
	err   error
}

func newLaunchedJob(conn io.ReadWriteCloser, p place, launcher int) *launchedJob {
	return &launchedJob{place: p, launcher: launcher, conn: conn, in: bufio.NewReader(conn), answers: make(chan answer, 1)}
}

// connect greets the launcher on fd, which it takes over. It calls orphaned if
// the launcher goes away later.
func connect(fd int, p place, orphaned func()) (*launchedJob, error) {
	// The peer of a socket pair is the process that made it.
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err = errors.Join(err, unix.SetNonblock(fd, true)); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	conn := os.NewFile(uintptr(fd), "gorun's socket")
	j := newLaunchedJob(conn, p, int(peer.Pid))
	if err := j.greet(); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	go j.listen(orphaned)
	return j, nil
}

func (j *launchedJob) greet() error {
	challenge, err := j.ask(frame{kind: kindHello}, kindChallenge)
	if err != nil {
		return err
	}
	welcome, err := j.ask(frame{kindProof, prove(j.secret, challenge.body)}, kindWelcome)
	if err != nil {
		return err
	}
	rank, machines, err := welcome.welcome()
	if err == nil && (rank != j.rank || len(machines) != j.size) {
		return errs.Invalidf("this process has %s=%d %s=%d, but gorun started it with %[1]s=%[5]d %[3]s=%[6]d",
			envRank, j.rank, envSize, j.size, rank, len(machines))
	}
	j.machines = machines
	return err
}

func (j *launchedJob) ask(question frame, want kind) (frame, error) {
	if err := question.writeTo(j.conn); err != nil {
		return frame{}, err
	}
	f, err := j.read()
	if err == nil && f.kind != want {
		err = f.unexpected()
	}
	return f, err
}

// listen reads all the time, and not only during an Exchange, to learn of the
// launcher's death.
func (j *launchedJob) listen(orphaned func()) {
	for {
		a, err := j.readAnswer()
		if err != nil {
			j.broken = j.lost(err)
			break
		}
		if j.hosted {
			_ = frame{kind: kindReceipt}.writeTo(j.conn) // the next read fails too
		}
		j.answers <- a
	}
	close(j.answers)
	_, _ = io.Copy(io.Discard, j.in) // after a refusal the launcher is still there
	orphaned()
}

// lost explains a failure of the connection.
func (j *launchedJob) lost(err error) error {
	if j.hosted {
		return fmt.Errorf("%w (%w)", &leftError{0}, err)
	}
	return fmt.Errorf("connection to gorun: %w", err)
}

func (j *launchedJob) readAnswer() (answer, error) {
	var parts [][]byte
	for len(parts) < j.size {
		f, err := j.read()
		if err != nil {
			return answer{}, err
		}
		switch f.kind {
		case kindPart:
			parts = append(parts, f.body)
		case kindLeft:
			rank, err := f.rank(j.size)
			return answer{err: &leftError{rank}}, err
		default:
			return answer{}, f.unexpected()
		}
	}
	return answer{parts: parts}, nil
}

func (j *launchedJob) read() (frame, error) {
	f, err := readFrame(j.in, maxWelcomeBytes)
	if err == nil && f.kind == kindRefused {
		err = protocolError("refused: " + string(f.body))
	}
	return f, err
}

func (j *launchedJob) Exchange(ctx context.Context, mine []byte) ([][]byte, error) {
	if err := checkExchange(ctx, mine); err != nil {
		return nil, err
	}
	if j.asked.Load() { // by a call whose ctx ended: its answer comes first
		if _, err := j.await(ctx); err != nil {
			return nil, err
		}
	}
	j.blamed.Store(false)
	if err := (frame{kindExchange, mine}).writeTo(j.conn); err != nil {
		return nil, j.lost(err)
	}
	j.asked.Store(true)
	a, err := j.await(ctx)
	if err != nil {
		return nil, err
	}
	return a.parts, a.err
}

func (j *launchedJob) await(ctx context.Context) (answer, error) {
	select {
	case a, ok := <-j.answers:
		if !ok {
			return answer{}, j.broken
		}
		j.asked.Store(false)
		return a, nil
	case <-ctx.Done():
		return answer{}, ctx.Err()
	}
}

// Blame sends the first peer only: later ones are likely its victims, and one
// small frame cannot fill the socket. It writes before it returns, because the
// process may be about to exit. Only gorun has a use for it.
func (j *launchedJob) Blame(peer int) {
	if !j.hosted && peer >= 0 && peer < j.size && peer != j.rank && !j.blamed.Swap(true) {
		_ = rankFrame(kindBlame, peer).writeTo(j.conn) // fails only if nobody is left to tell
	}
}

func (j *launchedJob) Launcher() int { return j.launcher }
