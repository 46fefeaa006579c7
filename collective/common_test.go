package collective_test

import (
	"context"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// large is a size in bytes that takes the rendezvous path.
const large = 1 << 20

var nothing collective.Buffer

func ranks(n int, options ...collective.Option) ranktest.Job {
	return ranktest.Job{Ranks: n, Options: options}
}

func inBothModes(t *testing.T, test func(*testing.T, collective.Option)) {
	for _, mode := range []collective.GPUMode{collective.Aware, collective.Staged} {
		t.Run(string(mode), func(t *testing.T) { test(t, collective.WithGPUMode(mode)) })
	}
}

func withAndWithoutSingleCopy(t *testing.T, test func(t *testing.T, allowed bool)) {
	t.Run("single-copy", func(t *testing.T) { test(t, true) })
	t.Run("two-copy", func(t *testing.T) { test(t, false) })
}

func equal[T any](what string, got, want T) error {
	if !reflect.DeepEqual(got, want) {
		return fmt.Errorf("%s is %.200s, want %.200s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
	return nil
}

func errorOf[T any](_ T, err error) error { return err }

// briefly returns a context that ends soon, for an operation that cannot complete.
func briefly(ctx context.Context) context.Context {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	context.AfterFunc(ctx, cancel)
	return ctx
}

// await blocks outside the library, as a rank that computes does.
func await(ctx context.Context, signal <-chan struct{}) error {
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// eventually waits, outside the library, for check to pass.
func eventually(ctx context.Context, check func() error) error {
	for {
		if err := check(); err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

// unlessRacing returns all, or under the race detector, fewer.
func unlessRacing[T any](all, fewer T) T {
	if ranktest.Racing {
		return fewer
	}
	return all
}
