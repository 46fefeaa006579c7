package schedule

import (
	"math"
	"testing"

	"github.com/gorun-hpc/gorun/transport"
)

// A method is an algorithm as one collective uses it.
type method struct {
	kind      transport.Kind
	algorithm algorithm
}

func lg(p int) int { return int(math.Ceil(math.Log2(float64(max(p, 1))))) }

// bounds returns every method, with the most that it may cost for j's arguments: the
// steps and messages of one stretch, and the bytes of all.
func bounds(j *job, stretches int) map[method]cost {
	p, n := j.Ranks, j.Count*j.Width
	l, turns, all := lg(p), (p+j.tuning.window-1)/j.tuning.window, (p-1)*n
	unpaired := 0
	if p&(p-1) != 0 {
		unpaired = 1
	}
	// An uneven cut adds up to an element to each message.
	twice := 2*n - 2*n/p + 2*l*j.Width*stretches
	twiceDirect := twice + 2*p*j.Width
	return map[method]cost{
		{transport.Broadcast, tree}:          {l, l, l * n},
		{transport.Broadcast, circulant}:     {2 * l, 3 * l, twice},
		{transport.Reduce, tree}:             {l, l, l * n},
		{transport.Reduce, gathered}:         {l, l, all},
		{transport.Reduce, circulant}:        {2 * l, 3 * l, twice},
		{transport.Reduce, direct}:           {2 * turns, 2 * (p - 1), twiceDirect},
		{transport.Allreduce, doubling}:      {l + unpaired, l, l * n},
		{transport.Allreduce, gathered}:      {l, 2 * l, all},
		{transport.Allreduce, circulant}:     {2 * l, 4 * l, twice},
		{transport.Allreduce, direct}:        {turns + l, p - 1 + 2*l, twiceDirect},
		{transport.Scan, doubling}:           {l, l, l * n},
		{transport.Scan, gathered}:           {l, 2 * l, all},
		{transport.Scan, direct}:             {2 * turns, 2 * (p - 1), twiceDirect},
		{transport.Exscan, doubling}:         {1 + lg(p-1), 1 + lg(p-1), (1 + lg(p-1)) * n},
		{transport.Exscan, gathered}:         {l, 2 * l, all},
		{transport.Exscan, direct}:           {2 * turns, 2 * (p - 1), twiceDirect},
		{transport.Scatter, tree}:            {l, l, all},
		{transport.Scatter, direct}:          {turns, p - 1, all},
		{transport.Gather, tree}:             {l, l, all},
		{transport.Gather, direct}:           {turns, p - 1, all},
		{transport.Allgather, circulant}:     {l, 2 * l, all},
		{transport.ReduceScatter, circulant}: {l, 2 * l, all},
		{transport.ReduceScatter, bruck}:     {l, l, l * (p / 2) * n},
		{transport.ReduceScatter, direct}:    {turns, p - 1, all},
		{transport.Alltoall, bruck}:          {l, l, l * (p / 2) * n},
		{transport.Alltoall, direct}:         {turns, p - 1, all},
		{transport.Scatterv, direct}:         {turns, p - 1, all},
		{transport.Gatherv, direct}:          {turns, p - 1, all},
		{transport.Allgatherv, circulant}:    {turns + l, p - 1, all},
		{transport.Alltoallv, direct}:        {turns, p - 1, all},
	}
}

// check simulates j, and holds its cost to the bounds.
func check(t *testing.T, j *job) (method, cost) {
	t.Helper()
	got, err := simulate(j)
	if err != nil {
		t.Fatalf("%v: %v", j, err)
	}
	m, stretches := method{j.Kind, j.algorithm()}, 1
	if !varies(j.Kind) && j.Kind != transport.Allgather || j.Swaps {
		stretches = ceilDiv(j.Count, j.tuning.stride(&j.Problem, m.algorithm))
	}
	most := bounds(j, stretches)[m]
	most.steps *= stretches
	most.messages *= stretches
	if j.Kind == transport.Allgatherv {
		total := 0
		for rank := range j.Ranks {
			total += j.length(rank, 0) * j.Width
		}
		most.bytes = min(most.bytes, lg(j.Ranks)*total)
	}
	if got.steps > most.steps || got.messages > most.messages || got.bytes > most.bytes {
		t.Fatalf("%v: costs %+v, want at most %+v", j, got, most)
	}
	return m, got
}
