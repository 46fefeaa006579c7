package engine

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// matchModel is MPI's rule, written out apart from the code under test.
func matchModel(p pattern, m envelope) bool {
	if p.source != AnySource && p.source != m.source {
		return false
	}
	if p.tag == AnyTag {
		return m.tag != privateTag
	}
	return p.tag == m.tag
}

// A matchSide is one of the two queues, beside a slice that is searched from the front.
type matchSide[T, Q any] struct {
	add, remove func(*T)
	take        func(Q) *T
	indexed     func() bool
	newItem     func() *T
	newQuery    func() Q
	matches     func(*T, Q) bool
}

// check has the queue swell and drain a few times, under searches and removals from anywhere.
func (s matchSide[T, Q]) check(t *testing.T, seed uint64, random *rand.Rand) (builds int) {
	var model []*T
	for _, target := range []int{5, 3 * maxScan, 2, 10 * maxScan, maxScan, 4 * maxScan, 0} {
		for len(model) != target {
			if len(model) < target {
				for range min(1+random.IntN(4), target-len(model)) {
					model = append(model, s.newItem())
					s.add(model[len(model)-1])
				}
				if len(model) == target {
					break
				}
			} else if random.IntN(2) == 0 {
				i := random.IntN(len(model))
				s.remove(model[i])
				model = slices.Delete(model, i, i+1)
				continue
			}
			query, wasIndexed := s.newQuery(), s.indexed()
			i := slices.IndexFunc(model, func(item *T) bool { return s.matches(item, query) })
			if got := slices.Index(model, s.take(query)); got != i {
				t.Fatalf("seed %d: %+v finds item %d of %d, want %d", seed, query, got, len(model), i)
			}
			if !wasIndexed && s.indexed() {
				if builds++; len(model) <= maxScan || 0 <= i && i < maxScan {
					t.Fatalf("seed %d: finding item %d of %d built an index", seed, i, len(model))
				}
			}
			if i >= 0 {
				model = slices.Delete(model, i, i+1)
			}
		}
		if target < 3 && s.indexed() {
			t.Fatalf("seed %d: %d items still have an index", seed, target)
		}
	}
	return builds
}

func TestMatchingAgreesWithALinearSearch(t *testing.T) {
	var requestBuilds, messageBuilds int
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		sources, tags, wildOneIn := 1+random.IntN(6), 1<<random.IntN(9), 2<<random.IntN(7)
		newEnvelope := func() envelope {
			m := envelope{source: random.IntN(sources), tag: random.IntN(tags)}
			if random.IntN(8) == 0 {
				m.tag = privateTag
			}
			return m
		}
		newPattern := func() pattern {
			m := newEnvelope()
			if random.IntN(wildOneIn) == 0 {
				m.source = AnySource
			}
			if random.IntN(wildOneIn) == 0 {
				m.tag = AnyTag
			}
			return pattern{m.source, m.tag}
		}

		var requests requestQueue
		requestBuilds += matchSide[Request, envelope]{
			add: requests.add, remove: requests.remove, take: requests.take,
			indexed: func() bool { return requests.index != nil },
			newItem: func() *Request {
				p := newPattern()
				return &Request{op: Operation{Rank: p.source, Tag: p.tag}}
			},
			newQuery: newEnvelope,
			matches:  func(r *Request, m envelope) bool { return matchModel(r.pattern(), m) },
		}.check(t, seed, random)

		var messages messageQueue
		messageBuilds += matchSide[message, pattern]{
			add: messages.add, remove: messages.remove,
			take: func(p pattern) *message {
				m := messages.find(p)
				if m != nil {
					messages.remove(m)
				}
				return m
			},
			indexed:  func() bool { return messages.index != nil },
			newItem:  func() *message { return &message{envelope: newEnvelope()} },
			newQuery: newPattern,
			matches:  func(m *message, p pattern) bool { return matchModel(p, m.envelope) },
		}.check(t, seed, random)
	}
	if requestBuilds < 30 || messageBuilds < 30 {
		t.Errorf("only %d and %d indexes were built", requestBuilds, messageBuilds)
	}
}

func TestSteadyTrafficPastALongQueueDoesNotAllocate(t *testing.T) {
	var q requestQueue
	for tag := range 2 * maxScan {
		q.add(&Request{op: Operation{Tag: tag + 1}})
	}
	r := new(Request)
	allocations := testing.AllocsPerRun(100, func() {
		q.add(r)
		q.take(envelope{})
	})
	if allocations != 0 || q.index == nil {
		t.Errorf("%v allocations, with the index %p", allocations, q.index)
	}
}
