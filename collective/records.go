package collective

import (
	"math"
	"reflect"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/elem"
)

// Records returns the Buffer that is s, whose elements are structs or arrays of
// less than 1 MiB. They travel as they lie in memory, so they must hold no pointers:
// no string, slice, map, interface or time.Time. Two record types count as the same
// if their fields have the same types, whatever the names. Only a [NewOp] reduces them.
func Records[T any](s []T) Buffer {
	t, err := elem.RecordOf[T]()
	if err != nil {
		return invalidBuffer("Records: %v", err)
	}
	b := Slice(elem.Bytes(s))
	b.data.Type = t
	return b
}

// DeviceRecords is [Device] for the types that [Records] takes.
func DeviceRecords[T any](p gpu.Ptr, n int) Buffer {
	t, err := elem.RecordOf[T]()
	switch goType := reflect.TypeFor[T](); {
	case err != nil:
		return invalidBuffer("DeviceRecords: %v", err)
	case n < 0 || n > math.MaxInt/t.Size():
		return invalidBuffer("DeviceRecords with a length of %d", n)
	case n > 0 && (p == 0 || p%gpu.Ptr(goType.Align()) != 0):
		return invalidBuffer("DeviceRecords with the pointer %#x, which is null or not aligned for %v", uintptr(p), goType)
	}
	b := Device[byte](p, n*t.Size())
	b.data.Type = t
	return b
}
