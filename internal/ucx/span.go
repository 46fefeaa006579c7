package ucx

// Invariant: a Span of host memory is turned back into a pointer only while the program
// holds that memory. Go does not move what is on its heap, and what HostSpan is given is
// there or outside Go's memory altogether, having come through an interface.

import (
	"runtime"
	"unsafe"

	"github.com/gorun-hpc/gorun/internal/elem"
)

// HostSpan returns the Span of b, which must not be on a stack.
func HostSpan(b []byte) Span { return Span{Address: uint64(elem.AddressOf(b)), Size: len(b)} }

func (s Span) pin(p *runtime.Pinner) {
	if !s.OnDevice {
		p.Pin(*(**byte)(unsafe.Pointer(&s.Address)))
	}
}
