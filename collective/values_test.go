package collective_test

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/collective/collectivetest"
)

type gobSettings struct {
	Name   string
	Limits map[string]float64
	Next   *gobSettings
	hidden int
}

type gobPanicker struct{}

func (gobPanicker) GobEncode() ([]byte, error) { panic("in GobEncode") }

// travels checks that all three functions turn each rank's sent into its arrives.
func travels[T any](ctx context.Context, c *collective.Comm, sent, arrives func(rank int) T) error {
	root, want := c.Size()-1, make([]T, c.Size())
	for rank := range want {
		want[rank] = arrives(rank)
	}
	one, oneErr := collective.BroadcastValue(ctx, c, sent(c.Rank()), root)
	all, allErr := collective.AllgatherValues(ctx, c, sent(c.Rank()))
	gathered, gatherErr := collective.GatherValues(ctx, c, sent(c.Rank()), root)
	err := errors.Join(oneErr, allErr, gatherErr, equal("the broadcast", one, want[root]), equal("the allgather", all, want))
	if c.Rank() != root {
		want = nil
	}
	if err = errors.Join(err, equal("the gather", gathered, want)); err != nil {
		return fmt.Errorf("%T: %w", one, err)
	}
	return nil
}

// survives checks that values arrive unchanged, whichever rank has which.
func survives[T any](ctx context.Context, c *collective.Comm, values ...T) (err error) {
	for shift := range values {
		of := func(rank int) T { return values[(rank+shift)%len(values)] }
		err = errors.Join(err, travels(ctx, c, of, of))
	}
	return err
}

func TestValuesTravel(t *testing.T) {
	gob.Register(gobSettings{})
	check := func(ctx context.Context, c *collective.Comm) error {
		full := gobSettings{Name: "a", Limits: map[string]float64{"x": 0.5}, Next: &gobSettings{}}
		return errors.Join(
			survives(ctx, c, 0, -7),
			survives(ctx, c, "", "short", strings.Repeat("long", 20_000)),
			survives(ctx, c, struct{}{}),
			survives(ctx, c, gobSettings{}, full),
			survives(ctx, c, nil, &gobSettings{}, &full),
			survives(ctx, c, nil, new(0), new(3)),
			survives(ctx, c, nil, map[int]bool{}, map[int]bool{1: false}),
			survives(ctx, c, nil, []string{"", "b"}),
			survives[any](ctx, c, nil, 1, "one", full),
			travels(ctx, c, func(int) []int { return []int{} }, func(int) []int { return nil }),
			travels(ctx, c, func(int) gobSettings { return gobSettings{Name: "a", hidden: 1} }, func(int) gobSettings { return gobSettings{Name: "a"} }))
	}
	ranks(1).Goroutines(t, check)
	ranks(3).OnHost(t, check)
}

func TestValuesThatCannotBeEncoded(t *testing.T) {
	type unregistered struct{ X int }
	collectivetest.Run(t, 3, func(t testing.TB, c *collective.Comm) {
		for _, bad := range []any{unregistered{}, make(chan int), (*gobSettings)(nil)} {
			refusesValue(t, c, bad, nil, "encoding a")
		}
		refusesValue(t, c, []*int{nil}, nil, "nil element")
		refusesValue(t, c, new(*int), nil, "encoding a **int")
		refusesValue(t, c, &struct{ x int }{}, nil, "no exported fields")
		refusesValue(t, c, &gobPanicker{}, nil, "panic: in GobEncode")

		// Only root's value counts in a broadcast.
		got, err := collective.BroadcastValue(t.Context(), c, []any{"fine", unregistered{}, unregistered{}}[c.Rank()], 0)
		wantAll(t, err, equal("the value", got, "fine"))
	})
}

func refusesValue[T any](t testing.TB, c *collective.Comm, bad, good T, reason string) {
	t.Helper()
	v, want := bad, collective.ErrInvalid
	if c.Rank() != 1 {
		v, want, reason = good, collective.ErrMismatch, "rank 1"
	}
	wantFailure(t, errorOf(collective.BroadcastValue(t.Context(), c, v, 1)), want, reason)
	wantFailure(t, errorOf(collective.GatherValues(t.Context(), c, v, 0)), want, reason)
	wantFailure(t, errorOf(collective.AllgatherValues(t.Context(), c, v)), want, reason)
}

func TestValuesWhenRanksDisagree(t *testing.T) {
	collectivetest.Run(t, 2, func(t testing.TB, c *collective.Comm) {
		ctx := t.Context()
		wantFailure(t, errorOf(collective.BroadcastValue(ctx, c, 1, 2)), collective.ErrInvalid, "root 2")
		wantFailure(t, errorOf(collective.GatherValues(ctx, c, 1, -1)), collective.ErrInvalid, "root -1")
		wantFailure(t, errorOf(collective.GatherValues(ctx, c, 1, c.Rank())), collective.ErrMismatch, "")
		if c.Rank() == 0 {
			wantAll(t, errorOf(collective.BroadcastValue(ctx, c, "text", 0)))
			wantFailure(t, c.Broadcast(ctx, collective.Slice([]int{-1}), 0), collective.ErrMismatch, "")
		} else {
			wantFailure(t, errorOf(collective.BroadcastValue(ctx, c, 0, 0)), collective.ErrMismatch, "decoding rank 0's value")
			wantFailure(t, errorOf(collective.BroadcastValue(ctx, c, 0, 0)), collective.ErrMismatch, "")
		}
		if all, err := collective.AllgatherValues(ctx, c, c.Rank()); err != nil || !slices.Equal(all, []int{0, 1}) {
			t.Errorf("afterwards: %v, %v", all, err)
		}
	})
}
