package ucx

// Invariant: Go memory given to C holds no pointers, and C is done with it when the
// call returns, or else it is a Region's, and pinned. Messages are in C's memory.

/*
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "bridge.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

type (
	// Endpoint is a connection to a Worker.
	Endpoint struct{ c C.endpoint }
	// Offer is a transfer that waits at its sender.
	Offer struct{ c C.handle }
	// Region is memory that UCX may use.
	Region struct {
		c      C.region
		pinner runtime.Pinner
	}
	// Message is a message that has arrived.
	Message struct {
		Header  *Header
		Payload []byte
		c       *C.event
	}
)

// The two headers have one size.
var _ [unsafe.Sizeof(Header{})]byte = [C.sizeof_header]byte{}

func (h *Header) c() C.header { return *(*C.header)(unsafe.Pointer(h)) }

var (
	loadOnce     = sync.OnceValues(func() (Release, error) { return load("libucp.so.0") })
	loadCUDAOnce = sync.OnceValue(func() error { return complaint(C.gorun_ucx_load_cuda()) })
)

func load(library string) (Release, error) {
	name := C.CString(library)
	defer C.free(unsafe.Pointer(name))
	var r C.load_result
	err := withLoadVariables(func() { r = C.gorun_ucx_load(name) })
	if err = errors.Join(err, complaint(r.complaint)); err == nil && (r.major != 1 || Release(r.minor) < Oldest) {
		err = fmt.Errorf("%s is UCX %d.%d, and the oldest that works is 1.%d", library, r.major, r.minor, Oldest)
	}
	return Release(r.minor), err
}

func complaint(text *C.char) error {
	if text == nil {
		return nil
	}
	defer C.free(unsafe.Pointer(text))
	return errors.New(C.GoString(text))
}

func check(s C.status) error {
	if s.code == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s", C.GoString(s.call), C.GoString(C.gorun_ucx_explain(s.code)))
}

type worker struct{ c *C.worker }

// Open makes a Worker. The first call loads libucp.
func Open(o Options) (Worker, error) {
	release, err := loadOnce()
	if err != nil {
		return nil, err
	}
	var list strings.Builder
	for name, value := range o.settings(release) {
		list.WriteString(name + "\x00" + value + "\x00")
	}
	settings := C.CString(list.String())
	defer C.free(unsafe.Pointer(settings))
	r := C.gorun_ucx_open(settings, C.unsigned(Oldest), C.size_t(o.Peers), C.size_t(o.MaxPayload))
	if err := check(r.status); err != nil {
		return nil, err
	}
	return worker{r.worker}, nil
}

func (w worker) Address() []byte { return C.GoBytes(w.c.address, C.int(w.c.address_size)) }

func (w worker) UseCUDA(c cuda.Context) error {
	if !w.c.has_cuda {
		return errors.New("UCX has no CUDA support")
	}
	err := loadCUDAOnce()
	if err == nil {
		w.c.cuda_context = C.handle(c)
	}
	return err
}

func bytesOf(b []byte) *C.uint8_t { return (*C.uint8_t)(unsafe.SliceData(b)) }

func (w worker) Connect(address []byte, name Token) (Endpoint, error) {
	r := C.gorun_ucx_connect(w.c, bytesOf(address), C.uint64_t(name))
	return Endpoint{r.endpoint}, check(r.status)
}

func (w worker) Disconnect(e Endpoint) { C.gorun_ucx_disconnect(w.c, e.c) }

func (w worker) Send(e Endpoint, h Header, payload []byte) {
	C.gorun_ucx_send(w.c, e.c, h.c(), bytesOf(payload), C.size_t(len(payload)))
}

func (w worker) Release(m Message) { w.spend(m.c) }

func (w worker) spend(e *C.event) { e.next, w.c.spent = w.c.spent, e }

func (w worker) Map(s Span, writable bool) (*Region, error) {
	region := new(Region)
	s.pin(&region.pinner)
	r := C.gorun_ucx_map(w.c, C.region{address: C.handle(s.Address), size: C.size_t(s.Size), on_device: C.bool(s.OnDevice)}, C.bool(writable))
	if err := check(r.status); err != nil {
		region.pinner.Unpin()
		return nil, err
	}
	region.c = r.region
	return region, nil
}

func (w worker) Unmap(r *Region) {
	C.gorun_ucx_unmap(w.c, r.c)
	r.pinner.Unpin()
}

func (w worker) Offer(e Endpoint, h Header, r *Region, name Token) {
	C.gorun_ucx_offer(w.c, e.c, h.c(), r.c, C.uint64_t(name))
}

func (w worker) Accept(o Offer, r *Region, name Token) {
	C.gorun_ucx_accept(w.c, o.c, r.c, C.uint64_t(name))
}

func (w worker) Reject(o Offer) { C.gorun_ucx_reject(w.c, o.c) }

func (w worker) Progress(h Handler) bool {
	r := C.gorun_ucx_progress(w.c)
	for next := r.events; next != nil; {
		e := next
		next = e.next
		header := (*Header)(unsafe.Pointer(&e.header))
		switch e.kind {
		case C.MESSAGE:
			h.Message(Message{header, unsafe.Slice((*byte)(unsafe.Pointer(e)), C.sizeof_event+e.size)[C.sizeof_event:], e})
			continue
		case C.OFFER:
			h.Offer(*header, int(e.size), Offer{e.offer})
		case C.COMPLETION:
			h.Completed(Token(e.token), check(e.status))
		case C.FAILURE:
			h.Failed(Token(e.token), check(e.status))
		}
		w.spend(e)
	}
	return bool(r.moved) || r.events != nil
}

func (w worker) Arm() bool { return bool(C.gorun_ucx_arm(w.c)) }

func (w worker) Descriptor() int { return int(w.c.descriptor) }

func (w worker) Quiet() bool { return w.c.unfinished == 0 }

func (w worker) Close() { C.gorun_ucx_close(w.c) }
