package collective

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"reflect"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// AllreduceSlice is Allreduce of s in place.
func AllreduceSlice[T Element](ctx context.Context, c *Comm, s []T, op Op) error {
	b := Slice(s)
	return c.Allreduce(ctx, b, b, op)
}

// BroadcastValue returns a copy of root's v on every rank, root included. Other
// ranks' v is ignored.
//
// In this function, GatherValues and AllgatherValues, values travel by [encoding/gob],
// which suits settings and results but is slow for bulk data. v may be nil. Within it:
//
//   - Fields that are unexported, channels or functions are dropped.
//   - An empty slice may arrive as nil, as may a field that points to a zero value.
//   - A type in an interface must have been passed to [gob.Register].
//   - Pointers are followed, so they must not form a cycle.
//
// A rank whose value cannot be encoded gets ErrInvalid with the reason, and the others
// get ErrMismatch. A rank that cannot decode one, as when ranks differ on T, gets
// ErrMismatch alone.
func BroadcastValue[T any](ctx context.Context, c *Comm, v T, root int) (T, error) {
	encoded, err := broadcastEncoded(ctx, c, v, root)
	var got T
	if err == nil {
		got, err = decode[T](encoded, root)
	}
	return got, failed("BroadcastValue", err)
}

// GatherValues returns a copy of every rank's v on root, in rank order, and nil on
// the others. The rules of [BroadcastValue] hold.
func GatherValues[T any](ctx context.Context, c *Comm, v T, root int) ([]T, error) {
	all, err := gatherValues(ctx, c, v, transport.Gather, root)
	return all, failed("GatherValues", err)
}

// AllgatherValues is GatherValues to every rank.
func AllgatherValues[T any](ctx context.Context, c *Comm, v T) ([]T, error) {
	all, err := gatherValues(ctx, c, v, transport.Allgather, 0)
	return all, failed("AllgatherValues", err)
}

// An encodedLength goes ahead of each value. It is a type of its own, so that a
// number from another collective of the program is not taken for one.
type encodedLength struct{ bytes int }

func broadcastEncoded[T any](ctx context.Context, c *Comm, v T, root int) (encoded []byte, err error) {
	if c.Rank() == root {
		if encoded, err = encode(v); err != nil {
			c.group.Refuse(transport.Broadcast)
			return nil, err
		}
	}
	length := []encodedLength{{len(encoded)}}
	if err := c.Broadcast(ctx, Records(length), root); err != nil {
		return nil, err
	}
	if c.Rank() != root {
		encoded = make([]byte, length[0].bytes)
	}
	return encoded, c.Broadcast(ctx, Slice(encoded), root)
}

// gatherValues is of the kind Gather or Allgather.
func gatherValues[T any](ctx context.Context, c *Comm, v T, kind transport.Kind, root int) ([]T, error) {
	mine, err := encode(v)
	if err != nil {
		c.group.Refuse(kind)
		return nil, err
	}
	var lengths []encodedLength
	if kind == transport.Allgather || c.Rank() == root {
		lengths = make([]encodedLength, c.size)
	}
	err = c.collective(ctx, &arguments{kind: kind, send: Records([]encodedLength{{len(mine)}}), recv: Records(lengths), root: root})
	if err != nil {
		return nil, err
	}

	encoded, parts := make([][]byte, len(lengths)), make([]Buffer, len(lengths))
	for rank, length := range lengths {
		encoded[rank] = make([]byte, length.bytes)
		parts[rank] = Slice(encoded[rank])
	}
	if kind == transport.Allgather {
		err = c.Allgatherv(ctx, Slice(mine), parts)
	} else {
		err = c.Gatherv(ctx, Slice(mine), parts, root)
	}
	if err != nil || lengths == nil {
		return nil, err
	}
	all := make([]T, c.size)
	for rank := range all {
		if all[rank], err = decode[T](encoded[rank], rank); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// encode returns no bytes for nil, which gob would refuse or turn into something empty.
func encode[T any](v T) (_ []byte, err error) {
	switch value := reflect.ValueOf(&v).Elem(); value.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Map, reflect.Slice:
		if value.IsNil() {
			return nil, nil
		}
	}
	defer func() {
		// Other ranks are waiting, whether gob or a method of the value has panicked.
		if cause := recover(); cause != nil {
			err = errs.Invalidf("encoding a %v: panic: %v", reflect.TypeFor[T](), cause)
		}
	}()
	var encoded bytes.Buffer
	if err = gob.NewEncoder(&encoded).Encode(&v); err == nil {
		// gob writes some values that it cannot read, such as a pointer to a nil pointer.
		err = gob.NewDecoder(bytes.NewReader(encoded.Bytes())).Decode(new(T))
	}
	if err != nil {
		return nil, errs.Invalidf("encoding a %v: %w", reflect.TypeFor[T](), err)
	}
	return encoded.Bytes(), nil
}

func decode[T any](encoded []byte, from int) (T, error) {
	var v, zero T
	if len(encoded) == 0 {
		return zero, nil
	}
	if err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(&v); err != nil {
		return zero, fmt.Errorf("%w: decoding rank %d's value as a %v: %w", ErrMismatch, from, reflect.TypeFor[T](), err)
	}
	return v, nil
}
