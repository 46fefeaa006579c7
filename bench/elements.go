package main

import (
	"math/rand/v2"
	"strings"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/elem"
)

// A reduction is a choice of -o. The zero one is that of a pattern that only copies.
type reduction struct {
	elem.Op
	public collective.Op
}

var reductions = []reduction{
	{elem.Sum, collective.Sum}, {elem.Prod, collective.Prod},
	{elem.Min, collective.Min}, {elem.Max, collective.Max},
	{elem.And, collective.And}, {elem.Or, collective.Or}, {elem.Xor, collective.Xor},
}

func (r reduction) String() string {
	if r.Op == elem.NoOp {
		return "none"
	}
	return strings.ToLower(r.Op.String())
}

// An element is a choice of -d. It holds all that depends on the Go type, so that
// the rest of the program deals in bytes.
type element struct {
	elem.Type
	hostBuffer   func([]byte) collective.Buffer
	deviceBuffer func(p gpu.Ptr, count int) collective.Buffer
	values       func(series) []byte
}

var float32Element = newElement(floats{24}, func(v float64) float32 { return float32(v) })

var elements = []*element{
	newElement(integers[uint8]{}, func(v uint8) bool { return v&1 != 0 }),
	newInteger[int8](), newInteger[int16](), newInteger[int32](), newInteger[int64](),
	newInteger[uint8](), newInteger[uint16](), newInteger[uint32](), newInteger[uint64](),
	newElement(floats{11}, func(v float64) collective.Float16 { return collective.NewFloat16(float32(v)) }),
	newElement(floats{8}, func(v float64) collective.BFloat16 { return collective.NewBFloat16(float32(v)) }),
	float32Element,
	newElement(floats{53}, func(v float64) float64 { return v }),
	newElement(complexes{floats{24}}, func(v complex128) complex64 { return complex64(v) }),
	newElement(complexes{floats{53}}, func(v complex128) complex128 { return v }),
}

// A series names reproducible values: those that one rank sends from one of its
// blocks, or their reduction over all ranks.
type series struct {
	origin
	round  int // tells one check's values from those of the check before
	ranks  int
	op     elem.Op
	length int
}

func newInteger[T integer]() *element { return newElement(integers[T]{}, func(v T) T { return v }) }

// newElement describes T, whose values are worked out as V and then narrowed.
func newElement[T, V collective.Element](a arithmetic[V], narrow func(V) T) *element {
	return &element{
		Type:         elem.TypeOf[T](),
		hostBuffer:   func(b []byte) collective.Buffer { return collective.Slice(elem.View[T](b)) },
		deviceBuffer: collective.Device[T],
		values: func(s series) []byte {
			values := make([]T, s.length)
			for i, v := range evaluate(a, s) {
				values[i] = narrow(v)
			}
			return elem.Bytes(values)
		},
	}
}

func evaluate[V collective.Element](a arithmetic[V], s series) []V {
	first, last := s.rank, s.rank
	if s.rank == everyRank {
		first, last = 0, s.ranks-1
	}
	values := make([]V, s.length)
	for rank := first; rank <= last; rank++ {
		random := rand.New(rand.NewPCG(uint64(s.round), uint64(rank)<<32|uint64(s.block)))
		for i := range values {
			v := a.Operand(s.op, random, (rank+i)%s.ranks)
			if rank > first {
				v = a.Combine(s.op, values[i], v)
			}
			values[i] = v
		}
	}
	return values
}
