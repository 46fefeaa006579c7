package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	fold "github.com/gorun-hpc/gorun/internal/reduce"
)

// spoiling returns a change to some calls, numbered from 1. After them the last
// rank overwrites the last element of its first block with the one before.
func spoiling(when func(call int) bool) func(context.Context, *endpoint, part) part {
	return func(ctx context.Context, e *endpoint, p part) part {
		call, calls, n := p.call, 0, e.recv.count
		p.call = func() error {
			calls++
			if err := call(); err != nil || e.rank != e.ranks-1 || !when(calls) {
				return err
			}
			return collective.Waitall(ctx,
				e.comm.Isend(e.recv.whole.Sub(n-2, n-1), e.rank, 99), e.comm.Irecv(e.recv.whole.Sub(n-1, n), e.rank, 99))
		}
		return p
	}
}

func skipping(when func(call int) bool) func(context.Context, *endpoint, part) part {
	return func(_ context.Context, _ *endpoint, p part) part {
		call, calls := p.call, 0
		p.call = func() error {
			if calls++; when(calls) {
				return nil
			}
			return call()
		}
		return p
	}
}

func TestFaultsAreCounted(t *testing.T) {
	const (
		ranks, count, checks = 3, period + 9, 3
		lastTimed, last      = 1 + batches, 2 + batches
	)
	always := func(int) bool { return true }
	only := func(n int) func(int) bool { return func(call int) bool { return call == n } }
	for name, test := range map[string]struct {
		pattern *pattern
		want    float64
	}{
		"corrupt first call":    {tampered(allreduce, spoiling(only(1))), 1},
		"corrupt timed call":    {tampered(allreduce, spoiling(only(lastTimed))), 1},
		"corrupt last call":     {tampered(halo, spoiling(only(last))), 1},
		"missing always":        {tampered(gather, skipping(always)), checks * ranks * count},
		"missing after timing":  {tampered(broadcast, skipping(only(last))), (ranks - 1) * count},
		"missing allgather":     {tampered(allgather, skipping(only(last))), ranks * ranks * count},
		"missing reducescatter": {tampered(reduceScatter, skipping(only(last))), ranks * count},
		"missing alltoall":      {tampered(alltoall, skipping(only(last))), ranks * ranks * count},
		"swapped ranks": {tampered(gather, func(_ context.Context, _ *endpoint, p part) part {
			slices.Reverse(p.receives)
			return p
		}), checks * 2 * count},
		"swapped messages": {tampered(stream, func(_ context.Context, e *endpoint, p part) part {
			if e.rank == 1 {
				p.receives[14], p.receives[15] = p.receives[15], p.receives[14]
			}
			return p
		}), checks * 2 * count},
		"wrong op": {tampered(reduce, func(ctx context.Context, e *endpoint, _ part) part {
			e.op = collective.Xor
			return planReduce(ctx, e)
		}), checks * count},
	} {
		for _, memory := range []string{"host", "aware"} {
			t.Run(name+"/"+memory, func(t *testing.T) {
				o := mustParse(t, fmt.Sprintf(quick+"--csv -d int64 --sizes %d --memory %s", 8*count, memory))
				o.patterns = []*pattern{test.pattern}
				text, err := simulate(t, ranktest.Job{Ranks: ranks}, o)
				if err == nil || !strings.Contains(err.Error(), "elements were wrong") {
					t.Errorf("the run ended with %v", err)
				}
				if got := parseCSV(t, text)[0].number(t, "wrong"); got != test.want {
					t.Errorf("got %v wrong elements, want %v", got, test.want)
				}
			})
		}
	}
}

func TestBlocksOfEveryType(t *testing.T) {
	for _, e := range elements {
		const offset = 16
		count := e.Count(tileBytes) + period // more than one tile
		r := &region{host: make([]byte, offset+count*e.Size())}
		b := block{r, offset, count * e.Size(), e.values(series{ranks: 1, length: period})}
		expect := func(what string, err error, want int) {
			t.Helper()
			if got, countErr := b.countWrong(e.Size()); err != nil || countErr != nil || got != int64(want) {
				t.Errorf("%v, %s: got %d wrong, want %d (errors: %v, %v)", e, what, got, want, err, countErr)
			}
		}
		expect("poisoned", b.poisoned().write(), count)
		expect("written", b.write(), 0)
		r.host[offset] ^= 1
		r.host[len(r.host)-1] ^= 0x80
		expect("a bit flipped at each end", nil, 2)
	}
}

func TestValuesDependOnRankBlockAndRound(t *testing.T) {
	for _, e := range elements {
		seen := map[string]series{}
		for _, s := range []series{{}, {origin: origin{rank: 1}}, {origin: origin{block: 1}}, {round: 1}} {
			s.ranks, s.length = 2, 64
			values := string(e.values(s))
			if other, ok := seen[values]; ok {
				t.Errorf("%v: %+v and %+v have the same values", e, s, other)
			}
			seen[values] = s
		}
	}
}

// A transport may combine ranks in any order and round after each, and must still
// be found right. Leaving any rank out must be found wrong.
func TestReductionsAreExactAndNeedEveryRank(t *testing.T) {
	for _, e := range elements {
		for _, r := range reductions {
			op := r.Op
			if !op.Fits(e.Type) {
				continue
			}
			for _, ranks := range []int{2, contributors, 300} {
				s := series{ranks: ranks, op: op, length: 512}
				inputs := make([][]byte, ranks)
				for s.rank = range ranks {
					inputs[s.rank] = e.values(s)
				}
				s.rank = everyRank
				want := e.values(s)

				backwards := func(inputs [][]byte) []byte {
					got := slices.Clone(inputs[len(inputs)-1])
					for _, input := range slices.Backward(inputs[:len(inputs)-1]) {
						fold.Fold(got, [][]byte{got, input}, e.Type, op)
					}
					return got
				}
				if !slices.Equal(backwards(inputs), want) {
					t.Errorf("%v of %v over %d ranks depends on the order", op, e, ranks)
				}
				if ranks > contributors {
					continue // too few positions for each rank to be the least somewhere
				}
				for rank := range ranks {
					if slices.Equal(backwards(slices.Delete(slices.Clone(inputs), rank, rank+1)), want) {
						t.Errorf("%v of %v over %d ranks is the same without rank %d", op, e, ranks, rank)
					}
				}
			}
		}
	}
}

func TestWrongResultFailsTheJob(t *testing.T) {
	output, err := ranktest.Job{Ranks: 2}.Launch(t, func() {
		patterns = []*pattern{tampered(allreduce, spoiling(func(int) bool { return true }))}
		os.Exit(command(strings.Fields(quick + "-d int64 --sizes 64")))
	})
	if err == nil || !strings.Contains(err.Error(), "status 1") || strings.Count(output, "3 elements were wrong") != 1 {
		t.Errorf("got %v, want status 1 and one message in:\n%s", err, output)
	}
}
