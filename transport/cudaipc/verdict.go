package cudaipc

import (
	"errors"

	"github.com/gorun-hpc/gorun/transport"
)

// A verdict says in one byte how a rank's share of some work went. Of two, the
// greater is the worse. All but fine and failed are errors that match
// transport.ErrDeclined.
type verdict byte

const (
	fine verdict = iota

	// The bounce buffer gets round these.
	noRoom
	noHandle
	notOpened
	inPlace
	strided

	// These are the bounce buffer's own.
	bounceOff
	bounceBusy
	bounceTooSmall
	bounceNoMemory

	// These hold for all of a peer's memory, and for good.
	sameProcess
	noPeerAccess
	noIPC
	gone

	failed
)

var reasons = [failed + 1]string{
	noRoom:         "the peers' allocations do not fit the IPC cache (see --ipc-cache-entries and --ipc-cache-bytes)",
	noHandle:       "a peer's buffer has no IPC handle, as in pool, VMM and managed memory",
	notOpened:      "the driver would not map a peer's allocation",
	inPlace:        "an Alltoall in place needs the bounce buffer",
	strided:        "a collective on strided buffers needs the bounce buffer",
	bounceOff:      "there is no bounce buffer (--bounce-bytes is 0)",
	bounceBusy:     "a collective of another communicator has the bounce buffer",
	bounceTooSmall: "the bounce buffer is too small for so many ranks (see --bounce-bytes)",
	bounceNoMemory: "the GPU has no room for the bounce buffer (see --bounce-bytes)",
	sameProcess:    "a peer is in the same process and on another GPU (give each rank a process)",
	noPeerAccess:   "the GPU has no peer access to a peer's (see nvidia-smi topo -p2p r)",
	noIPC:          "CUDA IPC does not reach a peer, as between containers or MIG instances",
	gone:           "a peer has left",
}

func (v verdict) Error() string { return reasons[v] }

func (v verdict) Unwrap() error { return transport.ErrDeclined }

func (v verdict) bounces() bool { return fine < v && v < bounceOff }

func (v verdict) lasts() bool { return sameProcess <= v && v < failed }

func (v verdict) err() error {
	if v == fine {
		return nil
	}
	return v
}

func verdictOn(err error) verdict {
	if err == nil {
		return fine
	}
	if v, declined := errors.AsType[verdict](err); declined {
		return v
	}
	return failed
}
