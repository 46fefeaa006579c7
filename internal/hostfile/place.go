package hostfile

import (
	"fmt"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
)

// Place returns how many of a job's ranks each host gets; with ranks 0, one for each
// slot. Fewer ranks than slots fill the hosts in order. More are shared out in
// proportion to the slots, as far as MaxSlots allows.
func Place(hosts []Host, ranks int) ([]int, error) {
	if ranks == 0 {
		ranks = slots(hosts)
	}
	room := 0
	for _, h := range hosts {
		if h.Slots > 0 {
			room += h.MaxSlots
		}
	}
	switch {
	case ranks > bootstrap.MaxJobRanks:
		return nil, fmt.Errorf("%d ranks are more than the %d that a job may have", ranks, bootstrap.MaxJobRanks)
	case ranks > room:
		return nil, fmt.Errorf("%d ranks are more than the %d that the hosts take, by their max_slots or at %d each", ranks, room, bootstrap.MaxRanks)
	}

	counts := make([]int, len(hosts))
	for i, h := range hosts {
		counts[i] = min(h.Slots, ranks)
		ranks -= counts[i]
	}
	if ranks == 0 {
		return counts, nil
	}
	// A round deals a rank to every host's first slot, then to every second one, and so on.
	var round [bootstrap.MaxRanks][]int
	for i, h := range hosts {
		for slot := range h.Slots {
			round[slot] = append(round[slot], i)
		}
	}
	for slot := 0; ranks > 0; slot = (slot + 1) % len(round) {
		for _, i := range round[slot] {
			if ranks > 0 && counts[i] < hosts[i].MaxSlots {
				counts[i]++
				ranks--
			}
		}
	}
	return counts, nil
}

func slots(hosts []Host) (total int) {
	for _, h := range hosts {
		total += h.Slots
	}
	return total
}
