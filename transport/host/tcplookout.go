package host

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// absence is how long the engine must not have polled before a lookout takes over.
const absence = 2 * time.Millisecond

// The events of a socket.
const (
	hasRoom  = unix.EPOLLOUT
	hungUp   = unix.EPOLLRDHUP | unix.EPOLLHUP | unix.EPOLLERR
	readable = unix.EPOLLIN | hungUp
)

// readiness has room for the events of one look. Each has its peer's rank for Fd.
type readiness [64]unix.EpollEvent

// A lookout watches a rank's sockets while the engine does not: when it is armed, and
// when it has not polled for a while. At other times no event reaches Go's poller.
type lookout struct {
	sockets int      // an epoll set
	trigger int      // another, which holds the first, to fire once each time that it is set
	file    *os.File // trigger, in Go's poller
	alarm   func()
	polled  atomic.Bool // by the engine, since the timer was set
	stopped chan struct{}

	mu       sync.Mutex
	watching atomic.Bool // else the timer is running
	timer    *time.Timer
	closed   bool
}

// newLookout returns one that calls alarm whenever it stops watching.
func newLookout(alarm func()) (*lookout, error) {
	sockets, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	trigger, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("epoll_create1", err), unix.Close(sockets))
	}
	err = errors.Join(unix.SetNonblock(trigger, true),
		unix.EpollCtl(trigger, unix.EPOLL_CTL_ADD, sockets, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT}))
	l := &lookout{sockets: sockets, trigger: trigger, file: os.NewFile(uintptr(trigger), "epoll"), alarm: alarm, stopped: make(chan struct{})}
	raw, rawErr := l.file.SyscallConn()
	// A deadline works only on a file that the poller has taken.
	if err := errors.Join(err, rawErr, l.file.SetDeadline(time.Time{})); err != nil {
		return nil, errors.Join(err, l.file.Close(), unix.Close(sockets))
	}
	l.watching.Store(true)
	l.timer = time.AfterFunc(absence, l.check)
	go func() {
		defer close(l.stopped)
		var event [1]unix.EpollEvent
		for raw.Read(func(uintptr) bool { return len(pollReady(trigger, event[:])) > 0 }) == nil {
			l.standDown()
		}
	}()
	return l, nil
}

func (l *lookout) add(fd, rank int) error { return l.control(unix.EPOLL_CTL_ADD, fd, rank, readable) }

// wantRoom says whether room in a socket is an event.
func (l *lookout) wantRoom(fd, rank int, wanted bool) {
	events := uint32(readable)
	if wanted {
		events |= hasRoom
	}
	_ = l.control(unix.EPOLL_CTL_MOD, fd, rank, events) // cannot fail after add
}

// remove is needed, since a child between fork and exec may keep a closed socket alive.
func (l *lookout) remove(fd int) { _ = l.control(unix.EPOLL_CTL_DEL, fd, 0, 0) } // cannot fail after add

func (l *lookout) control(op, fd, rank int, events uint32) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(l.sockets, op, fd, &unix.EpollEvent{Events: events, Fd: int32(rank)}))
}

func (l *lookout) ready(r *readiness) []unix.EpollEvent { return pollReady(l.sockets, r[:]) }

// notePoll records that the engine is about.
func (l *lookout) notePoll() {
	if !l.polled.Load() {
		l.polled.Store(true)
	}
}

func (l *lookout) check() {
	if !l.polled.Swap(false) {
		l.watch()
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed && !l.watching.Load() {
		l.timer.Reset(absence)
	}
}

func (l *lookout) watch() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed && !l.watching.Swap(true) {
		l.setTrigger(unix.EPOLLIN)
	}
}

// standDown leaves the sockets to the engine for a while.
func (l *lookout) standDown() {
	l.mu.Lock()
	if !l.closed {
		l.watching.Store(false)
		l.setTrigger(0)
		l.timer.Reset(absence)
	}
	l.mu.Unlock()
	l.alarm()
}

func (l *lookout) setTrigger(events uint32) {
	_ = unix.EpollCtl(l.trigger, unix.EPOLL_CTL_MOD, l.sockets, &unix.EpollEvent{Events: events | unix.EPOLLONESHOT}) // cannot fail
}

func (l *lookout) close() error {
	l.mu.Lock()
	l.closed = true
	l.timer.Stop()
	l.mu.Unlock()
	err := l.file.Close()
	<-l.stopped
	return errors.Join(err, unix.Close(l.sockets))
}
