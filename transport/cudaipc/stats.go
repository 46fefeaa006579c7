package cudaipc

import (
	"fmt"

	"github.com/gorun-hpc/gorun/internal/config"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/ipccache"
)

// Stats describes a rank's mappings of its peers' memory, and its bounce buffer.
// Mappings of the peers' bounce buffers are not counted.
type Stats struct {
	ipccache.Stats
	Revocations int64 // the Drops that were made because an owner asked or left
	// Limits bounds Entries and Bytes. It is zero until the first device buffer.
	Limits ipccache.Limits

	// Bounces counts the operations that went through this rank's bounce buffer.
	// A message uses that of one end only.
	Bounces     int64
	BounceBytes int64 // allocated now
	BounceLimit int64 // allocated on first need
}

// Stats may be called at any time.
func (t *Transport) Stats() Stats {
	s := Stats{
		Revocations: t.revocations.Load(),
		Bounces:     t.bounce.uses.Load(),
		BounceBytes: t.bounce.allocated(),
		BounceLimit: int64(t.bounce.bytes),
	}
	if cache := t.cache.Load(); cache != nil {
		s.Stats, s.Limits = cache.Stats(), t.limits
	}
	return s
}

// holder is an open Transport as a cuda.Sharer.
type holder Transport

func (h *holder) Unshare(id cuda.BufferID) { h.exports.unshare(id) }

func (h *holder) Trim() {
	h.cache.Load().DropIdle(everyMapping)
	h.exports.unshare(h.exports.dead(h.device.Driver())...)
}

func (h *holder) Holds() string {
	s := (*Transport)(h).Stats()
	if s.Entries == 0 && s.BounceBytes == 0 {
		return ""
	}
	return fmt.Sprintf("cudaipc on rank %d has mapped %s in %d of its peers' allocations, and has %s of bounce buffer",
		h.rank, config.FormatBytes(s.Bytes), s.Entries, config.FormatBytes(s.BounceBytes))
}
