package ucx_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/internal/ucx/ucxtest"
	"github.com/gorun-hpc/gorun/transport"
	"github.com/gorun-hpc/gorun/transport/ucx"
)

const (
	// large is a size in bytes that the Mover takes.
	large = 1 << 20
	// never is how long a test waits for what must happen.
	never = time.Minute
)

var (
	member  = ucx.Options{Secret: []byte("secret")}
	nothing collective.Buffer
)

// onBackEnds runs test over UCX's sockets, and over its shared memory.
func onBackEnds(t *testing.T, test func(*testing.T)) {
	ucxtest.Require(t)
	t.Run("tcp", func(t *testing.T) {
		t.Setenv("UCX_TLS", "tcp")
		test(t)
	})
	t.Run("shm", func(t *testing.T) {
		t.Setenv("UCX_TLS", "posix")
		t.Setenv("UCX_POSIX_ERROR_HANDLING", "y") // or else it is not used where peers may fail
		t.Setenv("UCX_KEEPALIVE_INTERVAL", "50ms")
		test(t)
	})
}

// spread returns a job with a pretended machine for each rank, and UCX between them.
func spread(ranks int, more ...collective.Option) ranktest.Job {
	return ranktest.Job{Ranks: ranks, Options: append(more, collective.WithNetwork(collective.UCX), collective.WithPretendMachines(ranks))}
}

// An end is a transport with no engine above it, its Env, and its Receiver.
type end struct {
	bootstrap.Job
	made transport.Transport
	err  error

	frames []transport.Header
	left   []int
}

// makeEnds runs a factory on each of the given machines.
func makeEnds(t *testing.T, machines []int, options func(rank int) ucx.Options) []*end {
	var ends []*end
	var all sync.WaitGroup
	for rank, job := range bootstrap.Pretending(len(machines), machines) {
		e, factory := &end{Job: job}, ucx.New(options(rank))
		ends = append(ends, e)
		all.Go(func() { e.made, e.err = factory(t.Context(), e) })
	}
	all.Wait()
	t.Cleanup(func() {
		for _, e := range ends {
			if e.made != nil {
				if err := e.made.Close(); err != nil {
					t.Error(err)
				}
			}
		}
	})
	return ends
}

func (e *end) link() transport.Link { return e.made.(transport.Link) }

func (*end) GPU() (*gpu.Device, error) { return nil, gpu.ErrNoGPU }
func (*end) Wake()                     {}
func (*end) Died(int) bool             { return false }
func (*end) Notify(int, []byte)        {}

func (e *end) Frame(_ int, h transport.Header, _ []byte) bool {
	e.frames = append(e.frames, h)
	return true
}

func (e *end) Left(peer int, _ bool, _ error) { e.left = append(e.left, peer) }

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(time.Millisecond) {
		if time.Since(start) > never {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

// meet has two ranks hear from each other.
func meet(ctx context.Context, c *collective.Comm) error {
	return errors.Join(c.Send(ctx, nothing, 1-c.Rank(), 9), errorOf(c.Recv(ctx, nothing, 1-c.Rank(), 9)))
}
