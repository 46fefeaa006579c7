package collective

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gorun-hpc/gorun/internal/config"
)

// String returns s as --stats prints it: a line for each topic, less the
// transports that carried nothing.
func (s Stats) String() string {
	size := config.FormatBytes
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(s.Transports)) {
		if t := s.Transports[name]; t != (Traffic{}) {
			lines = append(lines, fmt.Sprintf("%s: sent %s, received %s, collectives %s", name, size(t.Sent), size(t.Received), size(t.Collective)))
		}
	}
	cache := s.IPCCache
	return strings.Join(append(lines,
		fmt.Sprintf("IPC cache: %d entries (peak %d), %s (peak %s), %d hits, %d misses, %d evictions, %d revocations",
			cache.Entries, cache.PeakEntries, size(cache.Bytes), size(cache.PeakBytes), cache.Hits, cache.Misses, cache.Evictions, cache.Revocations),
		fmt.Sprintf("bounce buffer: %s of %s, %d bounces", size(cache.BounceBytes), size(cache.BounceLimit), cache.Bounces),
		fmt.Sprintf("pinned pool: %s of %s (peak %s)", size(s.Pinned.Bytes), size(s.Pinned.Limit), size(s.Pinned.Peak)),
		fmt.Sprintf("NCCL %s: %d of %d communicators (peak %d), %d fallbacks",
			cmp.Or(s.NCCL.Version, "not loaded"), s.NCCL.Communicators, s.NCCL.Limit, s.NCCL.Peak, s.NCCL.Fallbacks),
		fmt.Sprintf("unclosed Comms: %d", s.Comms),
	), "\n")
}

// printStats does what --stats asks for, in one write so that ranks' lines do not mix.
func (c *Comm) printStats() {
	if c.printsStats {
		prefix := fmt.Sprintf("gorun: rank %d: ", c.Rank())
		fmt.Fprintln(os.Stderr, prefix+strings.ReplaceAll(c.Stats().String(), "\n", "\n"+prefix))
	}
}
