package cudasim

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

// Package cuda tests what the simulator shares with the real driver. These
// tests cover what it adds, and what one real GPU cannot show.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const mib = 1 << 20

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func wantCode(t *testing.T, err error, want cuda.Code) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

// rank is a process with a context.
type rank struct {
	*Process
	t *testing.T
	c cuda.Context
}

func start(t *testing.T, p *Process, ordinal int) rank {
	c, err := p.RetainPrimary(ordinal)
	must(t, err)
	return rank{p, t, c}
}

func (r rank) alloc(bytes int) cuda.Ptr {
	p, err := r.Alloc(r.c, bytes)
	must(r.t, err)
	return p
}

func (r rank) pin(bytes int) []byte {
	b, err := r.AllocPinned(r.c, bytes)
	must(r.t, err)
	return b
}

func (r rank) stream() cuda.Stream {
	s, err := r.NewStream(r.c)
	must(r.t, err)
	return s
}

func (r rank) export(p cuda.Ptr) cuda.IPCHandle {
	h, err := r.ExportMemory(r.c, p)
	must(r.t, err)
	return h
}

func (r rank) open(h cuda.IPCHandle) cuda.Ptr {
	p, err := r.OpenMemory(r.c, h)
	must(r.t, err)
	return p
}

func (r rank) wantByte(p cuda.Ptr, want byte) {
	r.t.Helper()
	got := make([]byte, 1)
	must(r.t, r.Download(r.c, got, p))
	if got[0] != want {
		r.t.Errorf("the byte at %#x is %#x, want %#x", p, got[0], want)
	}
}

func (r rank) wantUsed(want int64) {
	r.t.Helper()
	free, total, err := r.MemInfo(r.c)
	must(r.t, err)
	if total-free != want {
		r.t.Errorf("%d bytes are in use, want %d", total-free, want)
	}
}

// launch queues twin as a kernel whose one parameter is p.
func (r rank) launch(s cuda.Stream, p cuda.Ptr, twin func(*Launch) error) {
	r.machine.Define("k", twin)
	m, err := r.LoadModule(r.c, ".version 8.2 .entry k(.param .u64 p) {}")
	must(r.t, err)
	f, err := r.Function(r.c, m, "k")
	must(r.t, err)
	one := cuda.Dim{X: 1, Y: 1, Z: 1}
	must(r.t, r.Launch(r.c, f, one, one, s, binary.LittleEndian.AppendUint64(nil, uint64(p))))
}

func touch(p cuda.Ptr, bytes int) func(*Launch) error {
	return func(l *Launch) error { return errorOf(l.Memory(p, bytes)) }
}

func TestWorkRunsOnlyAsFarAsItIsAwaited(t *testing.T) {
	r := start(t, NewMachine(Options{}).NewProcess(), 0)
	p, s := r.alloc(1), r.stream()
	e, err := r.NewEvent(r.c)
	must(t, err)
	must(t, errors.Join(r.Fill(r.c, p, 1, 1, s), r.RecordEvent(r.c, e, s), r.Fill(r.c, p, 2, 1, s)))
	r.wantByte(p, junk)

	polls := 0
	for done := false; !done; polls++ {
		done, err = r.EventDone(r.c, e)
		must(t, err)
	}
	if polls < 2 {
		t.Error("the first query reported the event done")
	}
	r.wantByte(p, 1)
	must(t, r.SyncStream(r.c, s))
	r.wantByte(p, 2)
}

func TestBlockedKernelHoldsOnlyItsStream(t *testing.T) {
	r := start(t, NewMachine(Options{}).NewProcess(), 0)
	p, s, started, release := r.alloc(1), r.stream(), make(chan struct{}), make(chan struct{})
	r.launch(s, p, func(*Launch) error { close(started); <-release; return nil })
	must(t, r.Fill(r.c, p, 1, 1, s))
	must(t, errorOf(r.StreamIdle(r.c, s)))
	<-started
	if idle, err := r.StreamIdle(r.c, s); idle || err != nil {
		t.Errorf("a blocked stream reports %v, %v", idle, err)
	}
	r.wantByte(p, junk)
	close(release)
	must(t, r.SyncStream(r.c, s))
	r.wantByte(p, 1)
}

func TestFaults(t *testing.T) {
	const stillUsed, outside = "queued work still uses", "not inside one allocation"
	for name, c := range map[string]struct {
		want   string
		breach func(r, peer rank, p cuda.Ptr) error // p is 256 bytes of r's
		code   cuda.Code                            // 0: the call succeeds
	}{
		"free under a fill": {stillUsed, func(r, _ rank, p cuda.Ptr) error {
			return errors.Join(r.Fill(r.c, p, 0, 1, 0), r.Free(r.c, p))
		}, 0},
		"free under a kernel": {stillUsed, func(r, _ rank, p cuda.Ptr) error {
			r.launch(0, p+8, touch(p+8, 1))
			return r.Free(r.c, p)
		}, 0},
		"close under a fill": {stillUsed, func(r, peer rank, p cuda.Ptr) error {
			q := peer.open(r.export(p))
			return errors.Join(peer.Fill(peer.c, q, 0, 1, 0), peer.CloseMemory(peer.c, q))
		}, 0},
		"unpin under a copy": {stillUsed, func(r, _ rank, p cuda.Ptr) error {
			b := r.pin(8)
			return errors.Join(r.CopyToPinned(r.c, b[4:], p, 0), r.FreePinned(r.c, b))
		}, 0},
		"free under an importer": {"an importer has them open", func(r, peer rank, p cuda.Ptr) error {
			peer.open(r.export(p))
			return r.Free(r.c, p)
		}, 0},
		"overlapping copy": {"overlaps", func(r, _ rank, p cuda.Ptr) error {
			return r.Copy(r.c, p, p+1, 2, 0)
		}, 0},
		"copy past the end": {outside, func(r, _ rank, p cuda.Ptr) error {
			return r.Copy(r.c, r.alloc(512), p+1, 256, 0)
		}, cuda.ErrInvalidValue},
		"second close": {"no mapping", func(r, peer rank, p cuda.Ptr) error {
			q := peer.open(r.export(p))
			return errors.Join(peer.CloseMemory(peer.c, q), peer.CloseMemory(peer.c, q))
		}, cuda.ErrInvalidValue},
		"another process's stream": {"no cuda.Stream", func(r, peer rank, _ cuda.Ptr) error {
			return r.SyncStream(r.c, peer.stream())
		}, cuda.ErrInvalidHandle},
		"kernel past the end": {"out of reach", func(r, _ rank, p cuda.Ptr) error {
			r.launch(0, p, touch(p, 257))
			return r.SyncStream(r.c, 0)
		}, cuda.ErrIllegalAddress},
		"kernel on another device": {"out of reach", func(r, _ rank, p cuda.Ptr) error {
			other := start(r.t, r.Process, 1)
			other.launch(0, p, touch(p, 1))
			return other.SyncStream(other.c, 0)
		}, cuda.ErrIllegalAddress},
	} {
		t.Run(name, func(t *testing.T) {
			m := NewMachine(Options{Devices: 2})
			r, peer := start(t, m.NewProcess(), 0), start(t, m.NewProcess(), 0)
			if err := c.breach(r, peer, r.alloc(256)); c.code == 0 {
				must(t, err)
			} else {
				wantCode(t, err, c.code)
			}
			if faults := m.Faults(); len(faults) != 1 || !strings.Contains(faults[0].Error(), c.want) {
				t.Errorf("got the faults %v, want one saying %q", faults, c.want)
			}
		})
	}
}

func TestCrashIsSticky(t *testing.T) {
	r := start(t, NewMachine(Options{}).NewProcess(), 0)
	r.launch(0, 0, func(*Launch) error { return errors.New("trap") })
	wantCode(t, r.SyncStream(r.c, 0), cuda.ErrLaunchFailed)
	wantCode(t, errorOf(r.Alloc(r.c, 1)), cuda.ErrLaunchFailed)
}

func TestMappingHoldsFreedMemory(t *testing.T) {
	m := NewMachine(Options{DeviceBytes: 6 * mib})
	owner, peer := start(t, m.NewProcess(), 0), start(t, m.NewProcess(), 0)
	p := owner.alloc(2*mib + 1)
	h := owner.export(p)
	q := peer.open(h)
	must(t, owner.Free(owner.c, p))
	owner.wantUsed(4 * mib)
	wantCode(t, errorOf(owner.Alloc(owner.c, 2*mib+1)), cuda.ErrOutOfMemory)
	must(t, peer.CloseMemory(peer.c, q))
	owner.wantUsed(0)
	wantCode(t, errorOf(peer.OpenMemory(peer.c, h)), cuda.ErrInvalidValue)
}

func TestOpenObeysOptions(t *testing.T) {
	for _, c := range []struct {
		options    Options
		peerDevice int
		want       error
	}{
		{Options{}, 0, nil},
		{Options{RefuseOverlap: true}, 0, cuda.ErrAlreadyMapped},
		{Options{NoIPC: true}, 0, cuda.ErrInvalidValue},
		{Options{Devices: 2}, 1, cuda.ErrPeerAccessUnsupported},
		{Options{Devices: 2, PeerAccess: true}, 1, nil},
	} {
		m := NewMachine(c.options)
		owner, peer := start(t, m.NewProcess(), 0), start(t, m.NewProcess(), c.peerDevice)
		var err error
		for range 2 { // the second allocation overlaps the first, which stays open
			p := owner.alloc(4 * mib)
			_, err = peer.OpenMemory(peer.c, owner.export(p))
			must(t, owner.Free(owner.c, p))
		}
		if !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v, want %v", c.options, err, c.want)
		}
	}
}

func TestExit(t *testing.T) {
	m := NewMachine(Options{})
	dying, survivor := start(t, m.NewProcess(), 0), start(t, m.NewProcess(), 0)
	mine, theirs := survivor.alloc(2*mib), dying.alloc(4*mib)
	dying.alloc(1)
	dying.pin(100)
	must(t, errorOf(dying.NewEvent(dying.c)))
	must(t, dying.Upload(dying.c, theirs, []byte{7}))
	mapped := survivor.open(dying.export(theirs))
	s := dying.stream()
	must(t, dying.Fill(dying.c, dying.open(survivor.export(mine)), 1, 1, s))
	dying.launch(s, 0, touch(0, 1))
	if got, want := dying.Live(), (Resources{Allocations: 2, Streams: 1, Events: 1, Modules: 1, Mappings: 1, PinnedBytes: 100}); got != want {
		t.Errorf("before Exit got %+v, want %+v", got, want)
	}

	dying.Exit()
	if got := dying.Live(); got != (Resources{}) {
		t.Errorf("after Exit %+v is left", got)
	}
	wantCode(t, dying.SyncStream(dying.c, s), cuda.ErrDeinitialized)
	survivor.wantByte(mine, junk)
	survivor.wantByte(mapped, 7)
	survivor.wantUsed(6 * mib)
	must(t, errors.Join(survivor.CloseMemory(survivor.c, mapped), survivor.Free(survivor.c, mine)))
	survivor.wantUsed(0)
	must(t, errors.Join(m.Faults()...))
}

func TestVisibleDevices(t *testing.T) {
	m := NewMachine(Options{Devices: 3})
	all, some := m.NewProcess(), m.NewProcess(2, 0)
	_, third, err := all.Identify(2)
	must(t, err)
	_, first, err := all.Identify(0)
	must(t, err)
	d, err := cuda.Open(some, 0)
	must(t, err)
	if d.UUID() != third || third == first {
		t.Errorf("opened %q; the machine has %q first and %q third", d.UUID(), first, third)
	}
	if got := slices.Concat(all.Contexts(), some.Contexts()); !slices.Equal(got, []int{2}) {
		t.Errorf("there are contexts on %v, want [2]", got)
	}
}

func TestPooledMemoryHasNoHandle(t *testing.T) {
	r := start(t, NewMachine(Options{}).NewProcess(), 0)
	p, err := r.AllocAsync(r.c, 64, 0)
	must(t, err)
	if a, ok, err := r.Lookup(p); !ok || err != nil || a.Exportable || a.Context != 0 {
		t.Errorf("got %+v, %v, %v", a, ok, err)
	}
	wantCode(t, errorOf(r.ExportMemory(r.c, p)), cuda.ErrInvalidValue)
	must(t, r.Free(r.c, p))
}

func TestPoolMemoryUsedAheadOfItsStreamIsAFault(t *testing.T) {
	m := NewMachine(Options{})
	r := start(t, m.NewProcess(), 0)
	s := r.stream()
	p, err := r.AllocAsync(r.c, 64, s)
	must(t, err)
	must(t, r.Upload(r.c, p, []byte{1}))
	must(t, r.SyncStream(r.c, s))
	must(t, r.Upload(r.c, p, []byte{2}))
	if faults := m.Faults(); len(faults) != 1 || !strings.Contains(faults[0].Error(), "before their stream had allocated them") {
		t.Errorf("got the faults %v, want one for the first upload", faults)
	}
}

func TestOnlyMappedPiecesCostMemoryAndMayBeUsed(t *testing.T) {
	m := NewMachine(Options{DeviceBytes: 2 * mib})
	r := start(t, m.NewProcess(), 0)
	p, err := r.Reserve(r.c, 4*mib)
	must(t, err)
	must(t, r.Map(r.c, p, 2*mib))
	wantCode(t, r.Map(r.c, p+2*mib, 2*mib), cuda.ErrOutOfMemory)
	wantCode(t, r.Fill(r.c, p+2*mib-1, 0, 2, 0), cuda.ErrInvalidValue)
	if faults := m.Faults(); len(faults) != 1 {
		t.Errorf("got the faults %v, want one for the fill", faults)
	}
	r.Exit()
	start(t, m.NewProcess(), 0).alloc(2 * mib)
}

func TestPinnedLimit(t *testing.T) {
	r := start(t, NewMachine(Options{PinnedBytes: 100}).NewProcess(), 0)
	b := r.pin(60)
	wantCode(t, errorOf(r.AllocPinned(r.c, 41)), cuda.ErrOutOfMemory)
	must(t, r.FreePinned(r.c, b))
	if fresh := r.pin(100); bytes.Contains(fresh, []byte{0}) {
		t.Errorf("fresh memory holds zeros: %x", fresh)
	}
}
