package collective

import "context"

// AllreduceSlice is Allreduce of s in place.
func AllreduceSlice[T Element](ctx context.Context, c *Comm, s []T, op Op) error {
	b := Slice(s)
	return c.Allreduce(ctx, b, b, op)
}
