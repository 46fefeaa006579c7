package bootstrap

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/gorun-hpc/gorun/internal/auth"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// hostJob is the Job of a rank 0 that serves the Hub itself.
type hostJob struct {
	*launchedJob
	hub *Hub
}

// Exchange returns only when the other ranks have their answers too, since the
// Hub ends with this process, which may be as soon as Init is over.
func (j hostJob) Exchange(ctx context.Context, mine []byte) ([][]byte, error) {
	parts, err := j.launchedJob.Exchange(ctx, mine)
	if err == nil || errors.Is(err, errs.ErrPeerFailed) {
		if err := j.hub.awaitReceipts(ctx, j.hub.ports[0].questions.Load()); err != nil {
			return nil, err
		}
	}
	return parts, err
}

// A guest is a rank that has come to rank 0.
type guest struct {
	conn       net.Conn
	rank, size int
	machine    machineID
}

func arrivalFrame(size int, machine machineID) frame {
	return frame{kindArrival, append(binary.LittleEndian.AppendUint32(nil, uint32(size)), machine[:]...)}
}

func (g *guest) readArrival() error {
	const length = 4 + len(g.machine)
	f, err := readFrame(g.conn, uint32(length))
	if err != nil {
		return err
	}
	if f.kind != kindArrival || len(f.body) != length {
		return f.unexpected()
	}
	g.size, g.machine = int(binary.LittleEndian.Uint32(f.body)), machineID(f.body[4:])
	return nil
}

// turnAway tells g why it will not be admitted, if it is still there to hear.
func (g *guest) turnAway(why error) {
	_ = g.conn.SetDeadline(time.Now().Add(signLimit))
	_ = frame{kindRefused, []byte(why.Error())}.writeTo(g.conn)
	_ = g.conn.Close()
}

func (r *rendezvous) serve(ctx context.Context) (Job, error) {
	guests, err := r.gather(ctx)
	if err != nil {
		return nil, err
	}
	ours, theirs := net.Pipe()
	guests[0] = &guest{conn: theirs, machine: r.machine}
	ids := make([]machineID, r.size)
	for rank, g := range guests {
		ids[rank] = g.machine
	}
	nonce := []byte(rand.Text())
	secret := r.jobSecret(nonce)
	job := hostJob{r.newJob(ours), newHub(numberMachines(ids), secret)}
	for rank, g := range guests {
		if rank != 0 {
			_ = frame{kindAdmission, nonce}.writeTo(g.conn) // the Hub will find out if it has gone
		}
		job.hub.Serve(rank, g.conn)
	}
	job.secret = keyFrom(secret)
	if err := job.greet(); err != nil {
		job.hub.Close()
		return nil, err
	}
	go job.listen(func() {})
	return job, nil
}

// gather returns the other ranks, by rank. The venue is closed by then, so a
// program that one of them runs next will not come to this one's.
func (r *rendezvous) gather(ctx context.Context) ([]*guest, error) {
	ctx, cancel := withPatience(ctx, r.patience)
	defer cancel()
	listener, err := r.venue.listen(ctx)
	if err != nil {
		return nil, err
	}
	ctx, abandon := context.WithCancelCause(ctx)
	arrivals := make(chan *guest)
	gate := r.member().Guard(signedListener{listener, signOf(r.name)},
		func(conn net.Conn, rank int) { r.receive(ctx, &guest{conn: conn, rank: rank}, arrivals, abandon) },
		func(mismatch *auth.MismatchError) { abandon(mismatch) })

	guests := make([]*guest, r.size)
	for awaited := r.size - 1; awaited > 0 && err == nil; {
		select {
		case g := <-arrivals:
			// The earlier one may have died, or have given up and now be trying again.
			if earlier := guests[g.rank]; earlier != nil {
				earlier.turnAway(fmt.Errorf("another process has come as rank %d", g.rank))
			} else {
				awaited--
			}
			guests[g.rank] = g
		case <-ctx.Done():
			err = fmt.Errorf("%w: %s never came", context.Cause(ctx), absentees(guests))
		}
	}
	abandon(fmt.Errorf("all %d ranks have come already", r.size))
	_ = gate.Close() // nothing was written to the listener
	if err != nil {
		for _, g := range guests {
			if g != nil {
				g.turnAway(err)
			}
		}
		return nil, err
	}
	return guests, nil
}

// receive passes on a guest that has proved the secret, if it belongs to a job like this one.
func (r *rendezvous) receive(ctx context.Context, g *guest, arrivals chan<- *guest, abandon context.CancelCauseFunc) {
	if err := interruptibly(ctx, g.conn, g.readArrival); err != nil {
		g.turnAway(err)
		return
	}
	if g.size != r.size || g.rank < 1 || g.rank >= r.size {
		abandon(fmt.Errorf("%w: rank 0 is one of %d, and rank %d is one of %d", errs.ErrMismatch, r.size, g.rank, g.size))
		g.turnAway(context.Cause(ctx))
		return
	}
	select {
	case arrivals <- g:
	case <-ctx.Done():
		g.turnAway(context.Cause(ctx))
	}
}

// absentees names the ranks after 0 that are not among guests, as in "ranks 2, 5-7".
func absentees(guests []*guest) string {
	const most = 32
	var runs []string
	count := 0
	for rank := 1; rank < len(guests); rank++ {
		if guests[rank] != nil {
			continue
		}
		first := rank
		for rank+1 < len(guests) && guests[rank+1] == nil {
			rank++
		}
		count += rank - first + 1
		if first == rank {
			runs = append(runs, strconv.Itoa(rank))
		} else {
			runs = append(runs, fmt.Sprintf("%d-%d", first, rank))
		}
	}
	switch {
	case count == 1:
		return "rank " + runs[0]
	case len(runs) > most:
		return fmt.Sprintf("ranks %s and more, %d in all,", strings.Join(runs[:most], ", "), count)
	}
	return "ranks " + strings.Join(runs, ", ")
}
