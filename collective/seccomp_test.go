package collective_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// forbidSingleCopy makes the kernel refuse this process the two system calls,
// as a container's default profile may.
func forbidSingleCopy() error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_PROCESS_VM_READV, Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_PROCESS_VM_WRITEV, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	// Invariant: the kernel copies the program before the call returns.
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC,
		uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

func TestWhereTheKernelRefusesOneRankSingleCopy(t *testing.T) {
	output, err := ranks(3).Launch(t, func() {
		if os.Getenv("GORUN_RANK") == "1" {
			if err := forbidSingleCopy(); err != nil {
				panic(err)
			}
		}
		collective.Main(func(ctx context.Context, c *collective.Comm) error {
			return errors.Join(ranktest.Ring(ctx, c, ranktest.Heap, ranktest.Heap, elem.TypeUint8, 3*large),
				ranktest.Sweep(ctx, c, ranktest.Heap, 30_001), equal("bytes copied once", c.Stats().Transports["shm"].SingleCopy, 0))
		})
	})
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestDataStillArrivesAfterALateRefusal(t *testing.T) {
	ranks(2).Processes(t, func(ctx context.Context, c *collective.Comm) error {
		if c.Rank() == 1 {
			if err := forbidSingleCopy(); err != nil {
				return err
			}
		}
		return errors.Join(ranktest.Ring(ctx, c, ranktest.Heap, ranktest.Heap, elem.TypeUint8, 3*large),
			ranktest.Sweep(ctx, c, ranktest.Heap, 30_001, 30_002))
	})
}
