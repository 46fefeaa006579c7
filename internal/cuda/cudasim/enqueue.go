package cudasim

import "github.com/gorun-hpc/gorun/internal/cuda"

// Enqueue queues the kernel of a simulated library, which has no PTX. twin is as
// in Machine.Define, and uses the allocations that the pointers lie in.
func (p *Process) Enqueue(handle cuda.Context, s cuda.Stream, pointers []cuda.Ptr, twin func(*Launch) error) error {
	return p.call("cuLaunchKernel", handle, func(c *context) error {
		var uses []*region
		for _, pointer := range pointers {
			if r, ok := p.regions.containing(pointer); ok {
				uses = append(uses, r)
			}
		}
		_, err := c.enqueue(s, work{uses, func() error { return twin(&Launch{context: c}) }})
		return err
	})
}
