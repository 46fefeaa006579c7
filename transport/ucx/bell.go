package ucx

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A bell rings a channel when a worker's descriptor is readable. Go's poller would be
// woken by every message if it held that descriptor, so it holds an epoll set in which
// the descriptor is enabled for one event at a time.
type bell struct {
	rung        chan struct{}
	set, worker int
	file        *os.File // owns set
	closed      chan struct{}
}

func newBell(worker int) (*bell, error) {
	set, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = errors.Join(unix.SetNonblock(set, true), unix.EpollCtl(set, unix.EPOLL_CTL_ADD, worker, new(unix.EpollEvent)))
	b := &bell{rung: make(chan struct{}, 1), set: set, worker: worker, file: os.NewFile(uintptr(set), "ucx events"), closed: make(chan struct{})}
	conn, connErr := b.file.SyscallConn()
	if err = errors.Join(err, connErr); err != nil {
		return nil, errors.Join(err, b.file.Close())
	}
	go func() {
		defer close(b.closed)
		var events [1]unix.EpollEvent
		// Read returns only once the file is closed.
		_ = conn.Read(func(uintptr) bool {
			if n, _ := unix.EpollWait(set, events[:], 0); n != 0 {
				b.ring()
			}
			return false
		})
	}()
	return b, nil
}

// listen has the bell ring once the worker's descriptor is readable, and reports whether it will.
func (b *bell) listen() bool {
	return unix.EpollCtl(b.set, unix.EPOLL_CTL_MOD, b.worker, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT}) == nil
}

func (b *bell) ring() {
	select {
	case b.rung <- struct{}{}:
	default:
	}
}

func (b *bell) close() error {
	err := b.file.Close()
	<-b.closed
	return err
}
