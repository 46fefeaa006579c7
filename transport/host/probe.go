package host

import (
	"crypto/rand"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/elem"
)

// A probe is a few bytes of a process, with their address. A peer that can read
// them there, and write them back, may use process_vm_readv and process_vm_writev.
// Yama, seccomp and user namespaces can each forbid that, so trying is the only test.
type probe struct {
	Address uint64
	Content [16]byte
}

// probeTarget is never freed, since a peer may try it after this rank has given up.
var probeTarget = sync.OnceValue(func() []byte { return []byte(rand.Text()) })

func offerProbe(launcher int) probe {
	if launcher != 0 {
		// This fails where there is no Yama, and then it is not needed.
		_ = unix.Prctl(unix.PR_SET_PTRACER, uintptr(launcher), 0, 0, 0)
	}
	target := probeTarget()
	return probe{Address: uint64(elem.AddressOf(target)), Content: [16]byte(target)}
}

func (p probe) try(pid int) bool {
	var found [len(p.Content)]byte
	address := elem.Address(p.Address)
	return kernelCopy(pid, address, found[:], fromPeer) == nil && found == p.Content &&
		kernelCopy(pid, address, found[:], toPeer) == nil
}
