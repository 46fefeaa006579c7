// Package shmfile makes nameless memory files and opens those of other
// processes. Such a file needs no room in /dev/shm and cannot be left behind.
package shmfile

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Create returns a file of size zero bytes, which take no memory until touched.
// The name shows in /proc only.
func Create(name string, size int) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("creating shared memory: %w", err)
	}
	f := os.NewFile(uintptr(fd), name)
	if err := f.Truncate(int64(size)); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("making %d bytes of shared memory (is ulimit -f set?): %w", size, err)
	}
	return f, nil
}

// Map maps the first size bytes of f for reading and writing.
func Map(f *os.File, size int) ([]byte, error) { return mapAt(f, 0, size) }

// Extend maps size bytes of f at offset, and lengthens f to hold them if need be.
// Several processes may do so at once.
func Extend(f *os.File, offset, size int) ([]byte, error) {
	// Unlike Truncate, this never shortens the file. It takes one page.
	if err := unix.Fallocate(int(f.Fd()), 0, int64(offset+size-1), 1); err != nil {
		return nil, fmt.Errorf("growing shared memory to %d bytes (is ulimit -f set?): %w", offset+size, err)
	}
	return mapAt(f, offset, size)
}

// Zero clears size bytes of f at offset, and gives their memory back.
func Zero(f *os.File, offset, size int) error {
	if err := unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(offset), int64(size)); err != nil {
		return fmt.Errorf("releasing %d bytes of shared memory: %w", size, err)
	}
	return nil
}

func mapAt(f *os.File, offset, size int) ([]byte, error) {
	b, err := unix.Mmap(int(f.Fd()), int64(offset), size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes of shared memory (is ulimit -v set?): %w", size, err)
	}
	// A core dump would fill in every page that was never touched.
	_ = unix.Madvise(b, unix.MADV_DONTDUMP)
	return b, nil
}

// Ref lets another process of the same user open a file while its owner has it open.
type Ref struct {
	PID, FD       int32
	Device, Inode uint64
}

// RefTo returns the Ref of f, which may also be a pipe.
func RefTo(f *os.File) (Ref, error) {
	conn, err := f.SyscallConn()
	if err != nil {
		return Ref{}, err
	}
	var ref Ref
	var stat unix.Stat_t
	// Unlike f.Fd, Control leaves a pipe with the runtime's poller.
	if err := conn.Control(func(fd uintptr) { ref.FD, err = int32(fd), unix.Fstat(int(fd), &stat) }); err != nil {
		return Ref{}, err
	}
	ref.PID, ref.Device, ref.Inode = int32(os.Getpid()), stat.Dev, stat.Ino
	return ref, err
}

// Open opens the file anew for reading and writing, which never block.
func (r Ref) Open() (*os.File, error) {
	// The owner may have closed the descriptor and reused its number. O_PATH
	// holds whatever is there, without opening it, while that is checked.
	path := fmt.Sprintf("/proc/%d/fd/%d", r.PID, r.FD)
	held, err := os.OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = held.Close() }()
	found, err := RefTo(held)
	if err != nil {
		return nil, err
	}
	if found.Device != r.Device || found.Inode != r.Inode {
		return nil, &os.PathError{Op: "open", Path: path, Err: os.ErrNotExist}
	}
	fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", found.FD), unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}
