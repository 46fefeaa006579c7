package collective

import (
	"github.com/gorun-hpc/gorun/internal/engine"
	"github.com/gorun-hpc/gorun/transport"
	"github.com/gorun-hpc/gorun/transport/cudaipc"
	"github.com/gorun-hpc/gorun/transport/host"
	"github.com/gorun-hpc/gorun/transport/nccl"
)

// Stats describes what a rank has moved since Init, and the memory it holds for that.
type Stats struct {
	// Transports is keyed by name: "shm", "nccl", "cudaipc", "staging", "schedule", "tcp", "ucx", or that of an
	// added transport. Staged data also passes through shm, and counts in both, as do
	// the collectives that schedule runs as messages.
	Transports map[string]Traffic
	// IPCCache describes this rank's mappings of its peers' device memory, and
	// its bounce buffer.
	IPCCache cudaipc.Stats
	// Pinned describes the host memory that staging has pinned.
	Pinned host.PinnedStats
	// NCCL describes this rank's NCCL communicators.
	NCCL nccl.Stats
	// Comms counts those from Dup and Split on which Close has not been called.
	Comms int
}

// Traffic counts the bytes that one transport has carried to or from a rank.
type Traffic struct {
	Sent, Received int64 // in messages
	SingleCopy     int64 // the part of both that went straight from buffer to buffer
	Collective     int64 // in collectives, counting what one rank gives or gets in each
}

// Stats returns this rank's counters, which cover all its Comms. It may be called after Close.
func (c *Comm) Stats() Stats {
	stats := Stats{Transports: map[string]Traffic{}, Comms: c.derived.unclosed()}
	c.engine.Visit(func(t transport.Transport, traffic engine.Traffic) {
		// An added transport may have a built-in one's name, and is then the one in use.
		if _, seen := stats.Transports[t.Name()]; seen {
			return
		}
		stats.Transports[t.Name()] = Traffic(traffic)
		switch t := t.(type) {
		case *cudaipc.Transport:
			stats.IPCCache = t.Stats()
		case *nccl.Transport:
			stats.NCCL = t.Stats()
		case *host.Staging:
			stats.Pinned = t.PinnedStats()
		}
	})
	return stats
}
