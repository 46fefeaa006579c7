package collective

import (
	"context"
	"runtime"

	"github.com/gorun-hpc/gorun/internal/engine"
)

// Dup returns a new Comm with c's ranks, whose messages and collectives never meet
// c's. It is a collective on c.
//
// A new Comm takes no GPU memory until it runs a collective on NCCL. Close it when
// it is no longer needed: a rank that has 1,000 open logs a warning.
func (c *Comm) Dup(ctx context.Context) (*Comm, error) {
	group, err := c.group.Dup(ctx)
	return c.derive(group), failed("Dup", err)
}

// Split is like Dup, but makes one Comm of the ranks that pass the same color.
// They are numbered in the order of their keys, and then of their ranks in c. A
// rank that passes a negative color takes part, and gets nil.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	group, err := c.group.Split(ctx, color, key)
	return c.derive(group), failed("Split", err)
}

// derive returns the Comm of a new group, or nil for none. Dup and Split call it directly.
func (c *Comm) derive(group *engine.Group) *Comm {
	if group == nil {
		return nil
	}
	var at site
	_, at.file, at.line, _ = runtime.Caller(2)
	shared := c.endpoint
	shared.derived.add(at, shared.engine.World().Rank())
	return &Comm{
		endpoint: shared, group: group, size: group.Size(),
		localRank: group.Rank(), localSize: group.Size(), // a job spans one machine
		release: func() error {
			shared.derived.remove(at)
			return group.Close()
		},
	}
}
