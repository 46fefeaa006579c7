package cuda_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
)

type recordingSharer struct {
	cuda.Holder
	unshared []cuda.BufferID
}

func (s *recordingSharer) Unshare(id cuda.BufferID) { s.unshared = append(s.unshared, id) }

func TestUnshareReachesTheSharersOfItsProcess(t *testing.T) {
	m := cudasim.NewMachine(cudasim.Options{Devices: 2})
	device := func(p *cudasim.Process, ordinal int) *cuda.Device {
		d, err := cuda.Open(p, ordinal)
		must(t, err)
		return d
	}
	p := m.NewProcess()
	first, second, stranger := device(p, 0), device(p, 1), device(m.NewProcess(), 0)

	var s recordingSharer
	first.AddHolder(&s)
	first.Unshare(1)
	second.Unshare(2)
	stranger.Unshare(3)
	first.RemoveHolder(&s)
	first.Unshare(4)
	if want := []cuda.BufferID{1, 2}; !slices.Equal(s.unshared, want) {
		t.Errorf("unshared %v, want %v", s.unshared, want)
	}
}

// hoarder keeps one allocation, which Trim frees if it is idle.
type hoarder struct {
	fixture
	name  string
	kept  cuda.Ptr
	idle  bool
	trims int
}

func (h *hoarder) Trim() {
	if h.trims++; h.idle {
		must(h.t, h.Free(h.c, h.kept))
		h.kept = 0
	}
}

func (h *hoarder) Holds() string {
	if h.kept == 0 {
		return ""
	}
	return h.name + " keeps 2MiB"
}

func TestAllocateTrimsAndThenSaysWhoHoldsWhat(t *testing.T) {
	m := cudasim.NewMachine(cudasim.Options{DeviceBytes: 10 * mib})
	f, stranger := open(t, m.NewProcess()), open(t, m.NewProcess())
	hoard := func(f fixture, name string, idle bool) *hoarder {
		h := &hoarder{fixture: f, name: name, kept: f.upload(make([]byte, 2*mib)).Base, idle: idle}
		f.device().AddHolder(h)
		t.Cleanup(func() { f.device().RemoveHolder(h) })
		return h
	}
	allocate := func(f fixture, bytes int) (tries int, err error) {
		err = f.device().Allocate(func() error {
			tries++
			_, err := f.Alloc(f.c, bytes)
			return err
		})
		return tries, err
	}
	if _, err := allocate(f, 12*mib); err == nil || !strings.Contains(err.Error(), "(gorun holds nothing in this process; ") {
		t.Errorf("without holders: got %v", err)
	}

	idle, foreign := hoard(f, "idle", true), hoard(stranger, "foreign", true)
	hoard(f, "b", false)
	hoard(f, "a", false)
	for _, step := range []struct {
		bytes, tries, trims int
		err                 error
		says                string
	}{
		{bytes: 0, tries: 1, trims: 0, err: cuda.ErrInvalidValue},
		{bytes: 2 * mib, tries: 1, trims: 0},
		{bytes: 2 * mib, tries: 2, trims: 1},
		{bytes: 2 * mib, tries: 2, trims: 2, err: cuda.ErrOutOfMemory,
			says: "(a keeps 2MiB; b keeps 2MiB; all processes together use 10 of the GPU's 10 MiB)"},
	} {
		tries, err := allocate(f, step.bytes)
		if tries != step.tries || idle.trims != step.trims || !errors.Is(err, step.err) || err != nil && !strings.HasSuffix(err.Error(), step.says) {
			t.Errorf("got %v after %d tries and %d trims, want %+v", err, tries, idle.trims, step)
		}
	}
	if foreign.trims != 0 {
		t.Error("another process's holder was trimmed")
	}
}
