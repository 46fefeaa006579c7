// Package programs tests the library with random parallel programs.
//
// [Generate] turns a seed into a program: one list of steps for all ranks, the same
// in every process. Each rank takes the steps that involve it, in order, through the
// public API, and compares its buffers, statuses and errors with a serial model that
// shares no code with the library. A step waits only for what it or an earlier one
// has started, so a program cannot deadlock, even if no message is ever buffered.
//
// go test runs a fixed set of seeds on each transport. GORUN_TEST_SEED sets the
// first seed instead, and GORUN_TEST_PROGRAMS how many follow from it.
package programs

import "fmt"

// Traits are what a program may assume of the job that runs it.
type Traits struct {
	MaxRanks int // a program has 1 + seed%MaxRanks
	Steps    int // roughly
	Sweep    int // if set, it also has every size around a power of two up to this one
	GPU      bool
	Dawdles  bool // it may hold up streams with a [cudatest.Dawdler], which is slow on a real GPU
	Rounding Rounding
}

// Rounding says in which order a job combines floats. Where that is open, a program
// uses values whose result is exact in any order.
type Rounding int

// Each Rounding promises all that those before it do.
const (
	Prescaled    Rounding = iota // any order, and Avg may scale before it adds, as on NCCL
	AnyOrder                     // as in schedules
	RankOrder                    // from left to right, for the built-in ops
	Reproducible                 // for a NewOp too
)

// A Program is immutable, so ranks may share it.
type Program struct {
	Seed  uint64
	Ranks int

	traits Traits
	world  *group
	steps  []step
}

// A group is a communicator. Steps number ranks as their group does.
type group struct{ id, size int }

func (g *group) String() string { return fmt.Sprintf("comm %d of %d ranks", g.id, g.size) }

// A step is an action for the members of a group.
type step struct {
	number int
	on     *group
	action
}

type action interface {
	fmt.Stringer
	// perform does one member's part.
	perform(m member) error
	// features names what the action exercises.
	features(note func(string))
}

// Features returns the names of what p exercises: calls, types, layouts, sizes and so on.
func (p *Program) Features() map[string]bool { return featuresOf(p.steps) }

func featuresOf(steps []step) map[string]bool {
	found := map[string]bool{}
	for _, s := range steps {
		s.features(func(name string) { found[name] = true })
	}
	return found
}
