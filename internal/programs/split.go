package programs

import (
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
)

// A split is a Split, or without colors a Dup.
type split struct {
	colors, keys []int
	children     []*group // of each rank, or nil
}

// addSplit returns the groups that the split makes.
func (s *script) addSplit(on *group) (made []holding) {
	sp, colors := &split{children: make([]*group, on.size)}, make([]int, on.size)
	if !s.chance(3) {
		kinds := 1 + s.IntN(3)
		colors = times(on.size, func(int) int { return oneOf(s.Rand, -1, 0, s.IntN(kinds), s.IntN(kinds), s.IntN(kinds), s.IntN(kinds)) })
		sp.colors, sp.keys = colors, times(on.size, func(int) int { return s.IntN(on.size) - 2 })
	}
	for rank, color := range colors {
		if color < 0 {
			continue
		}
		first := slices.Index(colors, color)
		if first == rank {
			s.groups++
			sp.children[rank] = &group{id: s.groups}
			made = append(made, holding{sp.children[rank], true, true, true})
		}
		sp.children[rank] = sp.children[first]
		sp.children[rank].size++
	}
	s.add(on, sp)
	return made
}

func (s *split) String() string {
	if s.colors == nil {
		return "Dup"
	}
	return fmt.Sprintf("Split with colors %v and keys %v", s.colors, s.keys)
}

func (s *split) features(note func(string)) {
	if s.colors == nil {
		note("Dup")
	} else {
		note("Split")
	}
}

// newRank is the model of a split.
func (s *split) newRank(rank int) (before int) {
	if s.colors == nil {
		return rank
	}
	for other, key := range s.keys {
		if s.colors[other] == s.colors[rank] && (key < s.keys[rank] || key == s.keys[rank] && other < rank) {
			before++
		}
	}
	return before
}

func (s *split) perform(m member) (err error) {
	comm, child := m.comm, s.children[m.rank]
	if s.colors == nil {
		comm, err = comm.Dup(m.ctx)
	} else {
		comm, err = comm.Split(m.ctx, s.colors[m.rank], s.keys[m.rank])
	}
	switch {
	case err != nil, comm == nil && child == nil:
		return err
	case comm == nil || child == nil:
		return fmt.Errorf("the Comm is %p, want %v", comm, child)
	case comm.Rank() != s.newRank(m.rank) || comm.Size() != child.size:
		return fmt.Errorf("this is rank %d of %d, want %d of %d", comm.Rank(), comm.Size(), s.newRank(m.rank), child.size)
	}
	m.comms[child] = comm
	return nil
}

// A closure closes the step's group, and leaves those made from it open.
type closure struct{}

func (s *script) addClose(h holding) {
	s.add(h.group, s.landing(h.group, false))
	s.add(h.group, closure{})
	s.held = slices.DeleteFunc(s.held, func(other holding) bool { return other == h })
}

func (closure) String() string             { return "Close" }
func (closure) features(note func(string)) { note("Close") }
func (closure) perform(m member) error     { return m.comm.Close() }

// A fork runs a goroutine for each list of steps, on every rank, and waits for them.
type fork [][]step

// addFork gives each goroutine tags of its own on a shared group, and some of them
// their own groups too. The first also has the shared group's collectives.
func (s *script) addFork() {
	shared := s.choose().group
	f := make(fork, 2+s.IntN(7))
	for i := range f {
		branch := &script{generator: s.generator, held: []holding{{group: shared, collectives: i == 0}}}
		if !s.chance(3) {
			branch.held = append(branch.held, s.addSplit(shared)...)
		}
		for range 2 + s.IntN(5) {
			branch.addAny()
		}
		f[i] = branch.end()
	}
	s.add(s.world, &f)
}

func (f *fork) String() string { return fmt.Sprint(len(*f), " goroutines") }

func (f *fork) features(note func(string)) {
	note("goroutines")
	for _, s := range slices.Concat(*f...) {
		s.features(note)
	}
}

func (f *fork) perform(m member) error {
	branches, ctx := errgroup.WithContext(m.ctx)
	for _, steps := range *f {
		t := &thread{program: m.program, world: m.world, comms: maps.Clone(m.comms), device: m.device, dawdler: m.dawdler}
		branches.Go(func() error { return t.run(ctx, steps) })
	}
	return branches.Wait()
}
