package collective

import (
	"context"
	"runtime"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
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

// SplitByMachine is a Split into the ranks that share a machine. A rank's number
// in the new Comm is its LocalRank in c.
func (c *Comm) SplitByMachine(ctx context.Context) (*Comm, error) {
	group, err := c.group.Split(ctx, c.group.Machine(c.Rank()), 0)
	return c.derive(group), failed("SplitByMachine", err)
}

// derive returns the Comm of a new group, or nil for none. The method that the
// program called must call it directly, for the census to name the program's line.
func (c *Comm) derive(group *engine.Group) *Comm {
	if group == nil {
		return nil
	}
	var at site
	_, at.file, at.line, _ = runtime.Caller(2)
	shared := c.endpoint
	shared.derived.add(at, shared.engine.World().Rank())
	localRank, localSize := bootstrap.Local(group.Rank(), group.Size(), group.Machine)
	return &Comm{
		endpoint: shared, group: group, size: group.Size(),
		localRank: localRank, localSize: localSize,
		release: func() error {
			shared.derived.remove(at)
			return group.Close()
		},
	}
}
