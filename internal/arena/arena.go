// Package arena allocates host memory that other processes can map.
//
// A process has one arena: a sparse memory file as large as the machine's
// memory, mapped once. An address in it is always the same place in the file,
// so a peer's mapping never goes stale, and freeing punches a hole that gives
// the pages back whoever has them mapped.
package arena

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/shmfile"
)

// Place tells a peer where an arena is. It holds no pointers.
type Place struct {
	File shmfile.Ref
	Base elem.Address
	Size int
}

// Offset returns where in the file the n bytes at address are, if they are in it.
func (p *Place) Offset(address elem.Address, n int) (int, bool) {
	return int(address - p.Base), address >= p.Base && n <= p.Size && address-p.Base <= elem.Address(p.Size-n)
}

type extent struct{ offset, size int }

var (
	place atomic.Pointer[Place]

	mu     sync.Mutex
	file   *os.File
	memory []byte
	used   []extent // in order of offset
)

// Here returns the place of this process's arena, or nil if it has none yet.
func Here() *Place { return place.Load() }

// capacity returns the size of the machine's memory, or less under the limits
// that batch systems set. Most of the address space is left to the Go heap and
// to windows onto the peers' arenas.
func capacity() (int, error) {
	var info unix.Sysinfo_t
	var space, fileSize unix.Rlimit
	err := errors.Join(unix.Sysinfo(&info), unix.Getrlimit(unix.RLIMIT_AS, &space), unix.Getrlimit(unix.RLIMIT_FSIZE, &fileSize))
	return int(min(info.Totalram*uint64(info.Unit), space.Cur/8, fileSize.Cur)) &^ (os.Getpagesize() - 1), err
}

func create() error {
	size, err := capacity()
	if err != nil {
		return fmt.Errorf("reading the limits on memory: %w", err)
	}
	f, err := shmfile.Create("gorun-alloc", size)
	if err != nil {
		return err
	}
	ref, err := shmfile.RefTo(f)
	if err == nil {
		memory, err = shmfile.Map(f, size)
	}
	if err != nil {
		_ = f.Close()
		return err
	}
	file = f
	place.Store(&Place{File: ref, Base: elem.AddressOf(memory), Size: size})
	return nil
}

// Alloc returns size zero bytes that start a page. size is positive.
func Alloc(size int) ([]byte, error) {
	mu.Lock()
	defer mu.Unlock()
	if file == nil {
		if err := create(); err != nil {
			return nil, err
		}
	}
	i, offset := 0, 0
	for ; i < len(used) && used[i].offset-offset < size; i++ {
		offset = used[i].offset + used[i].size
	}
	if size > len(memory)-offset {
		return nil, fmt.Errorf("%w: %d more bytes do not fit in %d, the least of the machine's memory, ulimit -f and an eighth of ulimit -v",
			errs.ErrLimit, size, len(memory))
	}
	page := os.Getpagesize()
	used = slices.Insert(used, i, extent{offset, (size + page - 1) / page * page})
	return memory[offset : offset+size : offset+size], nil
}

// Free releases the allocation that starts at address.
func Free(address elem.Address) error {
	mu.Lock()
	defer mu.Unlock()
	offset := int(address - elem.AddressOf(memory))
	i, found := slices.BinarySearchFunc(used, offset, func(e extent, offset int) int { return e.offset - offset })
	if !found {
		return errs.Invalidf("no live allocation from Alloc starts at %#x", uintptr(address))
	}
	if err := shmfile.Zero(file, offset, used[i].size); err != nil {
		return err
	}
	used = slices.Delete(used, i, i+1)
	return nil
}
