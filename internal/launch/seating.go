package launch

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// A seating says where a job's ranks run. A machine's number is that of the first
// host that is on it.
type seating struct {
	hosts    []Host
	machines []int // by rank
	local    []int // the ranks of this machine
	remote   []party
}

// A party is the ranks of another host.
type party struct {
	host  string
	ranks []int
}

func seat(job Job) (seating, error) {
	s, here := seating{hosts: job.Hosts}, -1
	if len(s.hosts) == 0 {
		s.hosts = []Host{{Ranks: job.Ranks}}
	}
	for machine, h := range s.hosts {
		if h.Ranks < 1 || h.Ranks > bootstrap.MaxRanks {
			return s, errs.Invalidf("%d ranks on a machine: want 1 to %d", h.Ranks, bootstrap.MaxRanks)
		}
		ranks := make([]int, h.Ranks)
		for i := range ranks {
			ranks[i] = len(s.machines) + i
		}
		if isThisMachine(h.Name) {
			if here < 0 {
				here = machine
			}
			machine, s.local = here, append(s.local, ranks...)
		} else {
			s.remote = append(s.remote, party{h.Name, ranks})
		}
		s.machines = append(s.machines, slices.Repeat([]int{machine}, h.Ranks)...)
		if len(s.local) > bootstrap.MaxRanks || len(s.machines) > bootstrap.MaxJobRanks {
			return s, errs.Invalidf("too many ranks: want at most %d on this machine and %d in all", bootstrap.MaxRanks, bootstrap.MaxJobRanks)
		}
	}
	return s, nil
}

func (s seating) host(rank int) string { return s.hosts[s.machines[rank]].Name }

// isThisMachine asks no resolver: a name may be an alias that only ssh knows.
func isThisMachine(name string) bool {
	if name == "" || strings.EqualFold(name, "localhost") {
		return true
	}
	if ip, err := netip.ParseAddr(name); err == nil {
		ours, _ := net.InterfaceAddrs() // if they are unknown, ssh finds the way
		return ip.IsLoopback() || slices.ContainsFunc(ours, func(a net.Addr) bool {
			prefix, err := netip.ParsePrefix(a.String())
			return err == nil && prefix.Addr() == ip
		})
	}
	full, _ := os.Hostname()
	short, _, _ := strings.Cut(full, ".")
	return strings.EqualFold(name, full) || strings.EqualFold(name, short)
}
