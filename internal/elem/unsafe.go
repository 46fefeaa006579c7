package elem

import "unsafe"

// Invariant: T is an Element, or RecordOf has accepted it. So it holds no pointers,
// and its memory may be read and written as bytes. Every view is made from a Go
// pointer, so the collector and escape analysis still see what it refers to.

// Bytes returns the memory of s.
func Bytes[T any](s []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(zero)))
}

// One returns the slice whose only element is *p.
func One[T Element](p *T) []T { return unsafe.Slice(p, 1) }

// View returns the whole elements in b, which must be aligned for T.
func View[T any](b []byte) []T {
	var zero T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(zero)))
}

// Address is the place of a byte in a process's memory. It keeps nothing alive.
type Address uintptr

// AddressOf returns where b starts. It stays true while b is reachable, unless
// b is on a stack; storing b in a heap object rules that out.
func AddressOf(b []byte) Address { return Address(unsafe.Pointer(unsafe.SliceData(b))) }
