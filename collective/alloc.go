package collective

import (
	"fmt"
	"math"

	"github.com/gorun-hpc/gorun/internal/arena"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// Alloc returns n zero elements of host memory that the other ranks on this
// machine can map, so that large messages and collectives on it cost one plain
// copy and no system call. Other ranks take no part in the call.
//
// The memory comes in whole pages, is not garbage collected, and stays valid
// until [Free], even after c is closed. A process can hold as much as the machine
// has, but no more than ulimit -f or an eighth of ulimit -v.
func Alloc[T Element](c *Comm, n int) ([]T, error) {
	size := elem.TypeOf[T]().Size()
	switch err := c.group.Usable(); {
	case err != nil:
		return nil, failed("Alloc", err)
	case n < 0:
		return nil, failed("Alloc", errs.Invalidf("a length of %d", n))
	case n > math.MaxInt/size:
		return nil, failed("Alloc", fmt.Errorf("%w: %d elements do not fit in memory", ErrLimit, n))
	case n == 0:
		return []T{}, nil
	}
	memory, err := arena.Alloc(n * size)
	return elem.View[T](memory), failed("Alloc", err)
}

// Free releases a slice that Alloc returned, or one cut from its start. No
// operation may still be using it.
func Free[T Element](_ *Comm, s []T) error {
	if cap(s) == 0 {
		return nil
	}
	return failed("Free", arena.Free(elem.AddressOf(elem.Bytes(s))))
}
