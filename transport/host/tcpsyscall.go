package host

import (
	"io"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The system calls on the path of a message. None of them waits, so they need not tell
// Go's scheduler, and the kernel keeps no pointer after it returns.

func send(fd int, first, second []byte, more bool) (int, error) {
	flags := unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
	if more {
		flags |= unix.MSG_MORE
	}
	if len(second) > 0 {
		return vectored(unix.SYS_SENDMSG, fd, first, second, flags)
	}
	return plain(unix.SYS_SENDTO, fd, first, flags)
}

// receive returns io.EOF at the end.
func receive(fd int, first, second []byte) (n int, err error) {
	if len(second) > 0 {
		n, err = vectored(unix.SYS_RECVMSG, fd, first, second, unix.MSG_DONTWAIT)
	} else {
		n, err = plain(unix.SYS_RECVFROM, fd, first, unix.MSG_DONTWAIT)
	}
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func plain(call uintptr, fd int, p []byte, flags int) (int, error) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), uintptr(flags), 0, 0)
	return counted(n, errno)
}

func vectored(call uintptr, fd int, first, second []byte, flags int) (int, error) {
	vectors := [...]unix.Iovec{{Base: unsafe.SliceData(first)}, {Base: unsafe.SliceData(second)}}
	vectors[0].SetLen(len(first))
	vectors[1].SetLen(len(second))
	m := unix.Msghdr{Iov: &vectors[0]}
	m.SetIovlen(len(vectors))
	n, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&m)), uintptr(flags))
	return counted(n, errno)
}

func counted(n uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// pollReady returns those of an epoll set's events that have happened.
func pollReady(epoll int, events []unix.EpollEvent) []unix.EpollEvent {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	count, _ := counted(n, errno) // it fails only for a bad descriptor
	return events[:count]
}
