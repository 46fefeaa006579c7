package host

import (
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/shmfile"
)

// A bell wakes a rank from another process. It is a pipe and not a futex,
// because the runtime's poller can wait for a pipe. A goroutine in a futex call
// keeps its scheduler slot for up to 10 ms, and a rank on one core has only one.
type bell struct {
	reader, writer *os.File // the writer only keeps the pipe from reaching its end

	mu    sync.Mutex
	peers []peerBell
}

type peerBell struct {
	ref  shmfile.Ref
	file *os.File
}

func (b *bell) open() (ref shmfile.Ref, err error) {
	if b.reader, b.writer, err = os.Pipe(); err != nil {
		return ref, err
	}
	return shmfile.RefTo(b.reader)
}

// listen calls wake after each ring, until silence.
func (b *bell) listen(wake func()) {
	var rings [256]byte
	for {
		if _, err := b.reader.Read(rings[:]); err != nil {
			return
		}
		wake()
	}
}

func (b *bell) silence() { _ = b.reader.SetReadDeadline(time.Unix(1, 0)) }

func (b *bell) ring(peer int) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := &b.peers[peer]
	if p.file == nil {
		if p.file, err = p.ref.Open(); err != nil {
			return err
		}
	}
	// File.Write would wait for room, but a full pipe is ringing already.
	if _, err = unix.Write(int(p.file.Fd()), []byte{0}); errors.Is(err, unix.EAGAIN) {
		return nil
	}
	return err
}

func (b *bell) close() (err error) {
	if b.reader != nil {
		err = errors.Join(b.reader.Close(), b.writer.Close())
	}
	for _, p := range b.peers {
		if p.file != nil {
			err = errors.Join(err, p.file.Close())
		}
	}
	return err
}
