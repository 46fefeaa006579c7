package nccl

// Invariant: Go memory given to C holds no pointers, and C is done with it when
// the call returns.

/*
#cgo LDFLAGS: -ldl -lpthread
#include <stdlib.h>
#include "bridge.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

// system is the Library behind libnccl.
type system struct{ version Version }

func load(library string) (Library, error) {
	name := C.CString(library)
	defer C.free(unsafe.Pointer(name))
	r := C.gorun_nccl_load(name, C.int(Oldest))
	if r.complaint != nil {
		defer C.free(unsafe.Pointer(r.complaint))
		return nil, errors.New(C.GoString(r.complaint))
	}
	return system{Version(r.version)}, nil
}

// check takes ncclInProgress for success.
func check(s C.status) error {
	if s.driver_code != 0 {
		return fmt.Errorf("%s: %w", C.GoString(s.call), cuda.Code(s.driver_code))
	}
	if s.code == 0 || Code(s.code) == inProgress {
		return nil
	}
	err := fmt.Errorf("%s: %w", C.GoString(s.call), Code(s.code))
	if last := strings.TrimSpace(C.GoString(C.gorun_nccl_last_error())); last != "" {
		err = fmt.Errorf("%w (NCCL's last warning: %s)", err, last)
	}
	return err
}

func (s system) Version() Version { return s.version }

func (system) NewID(c cuda.Context) (ID, error) {
	r := C.gorun_nccl_new_id(C.handle(c))
	return *(*ID)(unsafe.Pointer(&r.id)), check(r.status)
}

func (system) Join(c cuda.Context, id ID, rank, size int) (Comm, error) {
	r := C.gorun_nccl_join(C.handle(c), *(*C.unique_id)(unsafe.Pointer(&id)), C.int(rank), C.int(size))
	return Comm(r.comm), check(r.status)
}

func (system) Ready(c cuda.Context, comm Comm) (bool, error) {
	s := C.gorun_nccl_state(C.handle(c), C.handle(comm))
	err := check(s)
	return err == nil && s.code == 0, err
}

var functions = [...]C.function{
	Broadcast: C.BROADCAST, Reduce: C.REDUCE, AllReduce: C.ALL_REDUCE, Scatter: C.SCATTER, Gather: C.GATHER,
	AllGather: C.ALL_GATHER, ReduceScatter: C.REDUCE_SCATTER, AlltoAll: C.ALL_TO_ALL, Send: C.SEND, Recv: C.RECV,
}

func (system) Launch(c cuda.Context, comm Comm, s cuda.Stream, operations []Operation) error {
	list := make([]C.operation, len(operations))
	for i, o := range operations {
		list[i] = C.operation{
			function: functions[o.Function], send: C.handle(o.Send), recv: C.handle(o.Recv), count: C.size_t(o.Count),
			datatype: C.unsigned(dataTypes[o.Type].value), op: C.unsigned(reductions[o.Op].value), peer: C.int(o.Peer),
		}
	}
	return check(C.gorun_nccl_launch(C.handle(c), C.handle(comm), C.handle(s), unsafe.SliceData(list), C.size_t(len(list))))
}

func (system) Abort(c cuda.Context, comm Comm) error {
	return check(C.gorun_nccl_abort(C.handle(c), C.handle(comm)))
}
