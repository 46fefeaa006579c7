package cuda_test

import (
	"slices"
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
