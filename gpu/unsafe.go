package gpu

import (
	"reflect"
	"unsafe"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// bytesOf returns the memory of s.
//
// Invariant: only memory without pointers is seen as bytes, so no write through
// the result can mislead the collector.
func bytesOf[T any](s []T) ([]byte, error) {
	t := reflect.TypeFor[T]()
	if !isPlainData(t) {
		return nil, errs.Invalidf("the type %v holds pointers", t)
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(t.Size())), nil
}

func isPlainData(t reflect.Type) bool {
	switch kind := t.Kind(); kind {
	case reflect.Array:
		return isPlainData(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !isPlainData(field.Type) {
				return false
			}
		}
		return true
	default:
		return reflect.Bool <= kind && kind <= reflect.Complex128
	}
}
