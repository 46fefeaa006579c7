// Package host holds the transports that go through host memory: [Shm] between
// the ranks of one machine, [TCP] between machines, and [Staging] for device buffers.
package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/shmfile"
	"github.com/gorun-hpc/gorun/transport"
)

// ShmOptions configures [NewShm].
type ShmOptions struct {
	// SingleCopy allows process_vm_readv and process_vm_writev. They are used
	// only if every rank allows them and the kernel does too.
	SingleCopy bool
	// Launcher, unless 0, is a process that all ranks descend from. Where Yama
	// restricts those calls, its descendants are let in, and nobody else.
	Launcher int
}

// Shm is a Link, a Mover and an Offload for host buffers, on one segment of
// memory that all ranks of a machine map.
//
// Within it a rank counts on its machine. Only its exported methods speak of the job's.
type Shm struct {
	env        transport.Env
	rank, size int
	inJob      []int   // by rank here
	here       []int32 // by rank in the job; negative for those elsewhere
	file       *os.File
	segment    segment
	peers      []neighbour
	singleCopy bool

	// The Link.
	news    uint32 // the value of the mailbox's counter that has been acted on
	inbound []*consumer
	leaving []int // ranks that have left, until the engine has heard so
	starved []int // ranks whose ring has been full since the last Arm

	// The Offload.
	groups map[transport.Group]*collective
	latest *collective

	spareMoves []*move

	bell     bell
	stop     chan struct{}
	routines sync.WaitGroup
}

// neighbour is what a rank keeps about another. All of it is set up on first
// use, so that a rank's memory and descriptors follow the peers it talks to.
type neighbour struct {
	pid     int
	mailbox *mailbox
	out     *producer
	in      *consumer
	left    bool
	windows [][]byte // onto its arena; the last is the largest
}

// NewShm returns the factory of the shared-memory transport.
func NewShm(options ShmOptions) transport.Factory {
	return func(ctx context.Context, env transport.Env) (transport.Transport, error) {
		s := &Shm{env: env, groups: map[transport.Group]*collective{}, stop: make(chan struct{})}
		s.findNeighbours()
		if err := s.join(ctx, options); err != nil {
			return nil, errors.Join(fmt.Errorf("shared memory: %w", err), s.release())
		}
		s.routines.Go(func() { s.bell.listen(env.Wake) })
		s.routines.Go(s.watch)
		return s, nil
	}
}

func (s *Shm) findNeighbours() {
	machine := s.env.Machine(s.env.Rank())
	s.here = make([]int32, s.env.Size())
	for peer := range s.here {
		if s.here[peer] = -1; s.env.Machine(peer) == machine {
			s.here[peer], s.inJob = int32(len(s.inJob)), append(s.inJob, peer)
		}
	}
	s.rank, s.size = s.local(s.env.Rank()), len(s.inJob)
}

func (s *Shm) local(peer int) int { return int(s.here[peer]) }

// exchange is Env.Exchange among the ranks of this machine.
func (s *Shm) exchange(ctx context.Context, mine []byte) ([][]byte, error) {
	all, err := s.env.Exchange(ctx, mine)
	if err != nil {
		return nil, err
	}
	parts := make([][]byte, s.size)
	for rank, peer := range s.inJob {
		parts[rank] = all[peer]
	}
	return parts, nil
}

// hello is what ranks tell each other before they share memory.
type hello struct {
	Segment shmfile.Ref // from rank 0
	Bell    shmfile.Ref
	Probe   probe
}

func (s *Shm) join(ctx context.Context, options ShmOptions) (err error) {
	if s.size > bootstrap.MaxRanks {
		return fmt.Errorf("%w: %d ranks on one machine; the most is %d", errs.ErrLimit, s.size, bootstrap.MaxRanks)
	}
	var mine hello
	layout := layoutFor(s.size)
	if s.rank == 0 {
		if s.file, err = shmfile.Create("gorun", layout.total); err != nil {
			return err
		}
		if mine.Segment, err = shmfile.RefTo(s.file); err != nil {
			return err
		}
	}
	if mine.Bell, err = s.bell.open(); err != nil {
		return err
	}
	if options.SingleCopy {
		mine.Probe = offerProbe(options.Launcher)
	}
	hellos, err := bootstrap.Share(ctx, s.exchange, mine)
	if err != nil {
		return err
	}

	if s.rank != 0 {
		if s.file, err = hellos[0].Segment.Open(); err != nil {
			return fmt.Errorf("ranks must run as one user and share a /proc: %w", err)
		}
	}
	memory, err := shmfile.Map(s.file, layout.total)
	if err != nil {
		return err
	}
	s.segment = segment{layout, memory}
	s.peers = make([]neighbour, s.size)
	for rank, h := range hellos {
		s.peers[rank] = neighbour{pid: int(h.Bell.PID), mailbox: s.segment.mailbox(rank)}
		s.bell.peers = append(s.bell.peers, peerBell{ref: h.Bell})
	}
	if err := s.holdLifeLock(); err != nil {
		return err
	}

	// This round also keeps rank 0, and its descriptor, until all have opened the segment.
	next := (s.rank + 1) % s.size
	reached, err := bootstrap.Share(ctx, s.exchange, options.SingleCopy && hellos[next].Probe.try(s.peers[next].pid))
	s.singleCopy = !slices.Contains(reached, false)
	return err
}

// Name returns "shm".
func (s *Shm) Name() string { return "shm" }

// Close implements transport.Transport.
func (s *Shm) Close() error {
	close(s.stop)
	s.bell.silence()
	s.routines.Wait()
	s.announceDeparture(s.rank, closed)
	return s.release()
}

func (s *Shm) release() error {
	err := s.bell.close()
	for i := range s.peers {
		for _, window := range s.peers[i].windows {
			err = errors.Join(err, unix.Munmap(window))
		}
	}
	for _, c := range s.groups {
		err = errors.Join(err, unix.Munmap(c.board.memory))
	}
	if s.segment.memory != nil {
		err = errors.Join(err, unix.Munmap(s.segment.memory))
	}
	if s.file != nil {
		err = errors.Join(err, s.file.Close())
	}
	return err
}
