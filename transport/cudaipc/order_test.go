package cudaipc

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/config"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/transport"
)

// A pair is two ranks that can die, which those of collective.Run cannot. Rank 0
// pushes a message through its bounce buffer, and rank 1 stalls in its first copy.
type pair struct {
	turn  sync.Mutex // stands for the engines' locks
	ends  [2]*end
	move  transport.Task
	dead  bool
	stall struct{ reached, over chan struct{} }
}

type end struct {
	transport.Env
	*cudasim.Process
	pair      *pair
	rank      int
	device    *gpu.Device
	transport *Transport
	buffer    transport.Buffer
	stallOnce sync.Once
}

func (e *end) Rank() int { return e.rank }

func (e *end) Size() int { return 2 }

func (e *end) Machine(int) int { return 0 }

func (e *end) GPU() (*gpu.Device, error) { return e.device, nil }

func (e *end) Wake() {}

func (e *end) Notify(peer int, msg []byte) {
	e.pair.inTurn(func() {
		if !e.pair.dead {
			e.pair.ends[peer].transport.Notice(e.rank, msg)
		}
	})
}

func (e *end) SyncStream(c cuda.Context, s cuda.Stream) error {
	if e.rank == 1 {
		e.stallOnce.Do(func() { close(e.pair.stall.reached) })
		<-e.pair.stall.over
	}
	return e.Process.SyncStream(c, s)
}

func (p *pair) inTurn(f func()) {
	p.turn.Lock()
	defer p.turn.Unlock()
	f()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func stalledPair(t *testing.T) *pair {
	const size = 4 << 20
	machine, p := cudatest.Machine(t, cudasim.Options{}), new(pair)
	p.stall.reached, p.stall.over = make(chan struct{}), make(chan struct{})
	for rank := range p.ends {
		e := &end{Process: machine.NewProcess(), pair: p, rank: rank}
		device, err := cuda.Open(e, 0)
		must(t, err)
		e.device = (*gpu.Device)(device)
		made, err := New(Options{BounceBytes: config.MinBounceBytes})(t.Context(), e)
		must(t, err)
		base, err := e.device.Alloc(size)
		must(t, err)
		e.transport, e.buffer, p.ends[rank] = made.(*Transport), transport.DeviceBuffer(base, size), e
	}
	remote, _ := p.ends[1].transport.Describe(nil, 0, p.ends[1].buffer)
	p.move = p.ends[0].transport.Move(transport.Move{Peer: 1, Local: p.ends[0].buffer, Remote: remote, Push: true})
	for {
		if done, err := p.poll(); done {
			t.Fatalf("the move ended with %v before rank 1 had copied anything", err)
		}
		select {
		case <-p.stall.reached:
			return p
		default:
		}
	}
}

func (p *pair) poll() (done bool, err error) {
	var state transport.State
	p.inTurn(func() { state, err = p.move.Poll() })
	return state == transport.Done, err
}

func (p *pair) tellOfDeath(survivor int) {
	p.inTurn(func() {
		p.dead = true
		p.ends[survivor].transport.PeerLeft(1 - survivor)
	})
}

// finish frees the survivor's buffer, which is a fault if a copy still uses it, and closes both ends.
func (p *pair) finish(t *testing.T, survivor int) {
	e, victim := p.ends[survivor], p.ends[1-survivor]
	must(t, errors.Join(e.device.Free(e.buffer.Device()), e.transport.Close()))
	if live := e.Live(); live != (cudasim.Resources{}) {
		t.Errorf("the survivor still holds %+v", live)
	}
	p.inTurn(func() { victim.transport.PeerLeft(survivor) })
	_ = victim.transport.Close() // only to end its goroutines
}

func TestTheActorDiesWhileItsOrderIsOnTheGPU(t *testing.T) {
	p := stalledPair(t)
	p.ends[0].Exit()
	told := make(chan struct{})
	go func() {
		p.tellOfDeath(1)
		close(told)
	}()
	select {
	case <-told:
		t.Error("PeerLeft let the buffer go while a copy to it was queued")
	case <-time.After(50 * time.Millisecond):
	}
	close(p.stall.over)
	<-told
	p.finish(t, 1)
}

func TestThePassiveEndDiesInMidBounce(t *testing.T) {
	p := stalledPair(t)
	p.ends[1].Exit()
	p.tellOfDeath(0)
	close(p.stall.over)
	for deadline := time.Now().Add(time.Minute); ; {
		if done, err := p.poll(); done && errors.Is(err, gone) {
			break
		} else if done || time.Now().After(deadline) {
			t.Fatalf("the move is done: %t, with %v", done, err)
		}
	}
	if free := len(p.ends[0].transport.bounce.spare); free != slotCount {
		t.Errorf("%d of %d slots came back", free, slotCount)
	}
	p.finish(t, 0)
}
