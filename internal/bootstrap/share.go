package bootstrap

import (
	"context"
	"encoding/binary"
	"fmt"
)

// Share exchanges a value of fixed size through exchange, which is Job.Exchange
// or behaves like it.
func Share[T any](ctx context.Context, exchange func(context.Context, []byte) ([][]byte, error), mine T) ([]T, error) {
	encoded, err := binary.Append(nil, binary.LittleEndian, mine)
	if err != nil {
		return nil, err
	}
	parts, err := exchange(ctx, encoded)
	if err != nil {
		return nil, err
	}
	all := make([]T, len(parts))
	for rank, part := range parts {
		if n, err := binary.Decode(part, binary.LittleEndian, &all[rank]); err != nil || n != len(part) {
			return nil, fmt.Errorf("rank %d is starting with other transports, or another version of gorun", rank)
		}
	}
	return all, nil
}
