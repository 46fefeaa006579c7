package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gorun-hpc/gorun/collective"
)

// traffic is the bytes that each transport has carried. All ranks have the same keys.
type traffic map[string]int64

func (t traffic) add(before, after collective.Stats) {
	bytes := func(t collective.Traffic) int64 { return t.Sent + t.Received + t.Collective }
	for name, now := range after.Transports {
		t[name] += bytes(now) - bytes(before.Transports[name])
	}
}

func (t traffic) names() []string { return slices.Sorted(maps.Keys(t)) }

func (t traffic) overAllRanks(ctx context.Context, c *collective.Comm) (total traffic, err error) {
	total = traffic{}
	for _, name := range t.names() {
		if total[name], err = collective.AllreduceValue(ctx, c, t[name], collective.Sum); err != nil {
			return nil, err
		}
	}
	return total, nil
}

// hostTransports are those that host memory takes, according to where the ranks are.
var hostTransports = []string{"shm", "tcp", "ucx", "schedule"}

// A route says how a row's data really travelled.
type route struct {
	transports string // joined by +
	note       string // blank if that is what the row's memory kind claims
}

func (t traffic) route(m *memory, bounces int64) route {
	var used []string
	var total int64
	for _, name := range t.names() {
		// Under a device's transport, the host's carry votes and staged chunks.
		if t[name] > 0 && (!m.onDevice() || !slices.Contains(hostTransports, name)) {
			used = append(used, name)
			total += t[name]
		}
	}
	r := route{transports: strings.Join(used, "+")}
	others := slices.DeleteFunc(used, func(name string) bool {
		return name == m.transport || name == m.offload || slices.Contains(hostTransports, name)
	})
	switch {
	case total == 0 && t["ucx"] > 0: // it takes device buffers too
		r.transports = "ucx"
	case total == 0:
		r.note = m.transport + " carried nothing"
	case len(others) > 0:
		share := 100 * float64(total-t[m.transport]-t[m.offload]) / float64(total)
		r.note = fmt.Sprintf("%s, not %s, carried %.3g%% of the data", strings.Join(others, "+"), m.transport, share)
	}
	if bounces > 0 {
		r.note = strings.TrimPrefix(fmt.Sprintf("%s; cudaipc could not map the buffers, and used its bounce buffer %d times", r.note, bounces), "; ")
	}
	return r
}
