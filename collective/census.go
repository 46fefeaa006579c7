package collective

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
)

// tooManyComms is how many open Comms are taken for a leak.
const tooManyComms = 1000

// A site is a line of the program that makes a Comm.
type site struct {
	file string
	line int
}

// A census counts a rank's open Comms, the world aside, by where they were made.
type census struct {
	mu     sync.Mutex
	open   int
	bySite map[site]int
	warned bool
}

func (c *census) add(at site, rank int) {
	if worst, count, warn := c.count(at); warn {
		slog.Warn("gorun: Comms are piling up; Close those that are no longer needed",
			"rank", rank, "open", tooManyComms, "made_at", fmt.Sprintf("%s:%d", worst.file, worst.line), "made_there", count)
	}
}

// count adds a Comm. The first time that there are too many, it returns the site that has made the most.
func (c *census) count(at site) (worst site, count int, warn bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySite == nil {
		c.bySite = map[site]int{}
	}
	c.bySite[at]++
	if c.open++; c.open < tooManyComms || c.warned {
		return site{}, 0, false
	}
	c.warned = true
	worst = slices.MaxFunc(slices.Collect(maps.Keys(c.bySite)), func(a, b site) int { return cmp.Compare(c.bySite[a], c.bySite[b]) })
	return worst, c.bySite[worst], true
}

func (c *census) remove(at site) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open--
	c.bySite[at]--
}

func (c *census) unclosed() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open
}
