package main

import "fmt"

// comparison prints each staged result beside the aware one, which comes earlier.
type comparison struct {
	*options
	waiting []result
	begun   bool
}

const comparisonColumns = `#
# ratio is staged time over aware time. Memory is in MiB, over all ranks:
#   extra   GPU memory in use beyond contexts and live buffers, by the driver's count
#   mapped  peers' live buffers that the library has open; they take no more memory
#   pinned  host memory that it keeps for staging
#
#                                          ---------- time(us) ----------   -------- aware -------   -------- staged ------
# pattern           size       type  redop       aware      staged  ratio    extra  mapped  pinned    extra  mapped  pinned  #wrong
`

func (c *comparison) heading(job string) string { return c.method(job) }

func (c *comparison) row(r result) string {
	if r.memory == awareMemory {
		c.waiting = append(c.waiting, r)
		return ""
	}
	aware, staged := c.waiting[0], r
	c.waiting = c.waiting[1:]

	var text string
	if !c.begun {
		text, c.begun = comparisonColumns, true
	}
	text += fmt.Sprintf("%-13v %10d %10s %6v %11.2f %11.2f %6.2f  %s  %s %7d\n",
		r.pattern, r.size, r.typeName(), r.op,
		aware.microseconds, staged.microseconds, staged.microseconds/aware.microseconds,
		footprintCells(aware.held), footprintCells(staged.held), aware.wrong+staged.wrong)
	if r.history != nil {
		text += fmt.Sprintf("# %v shows peaks over %d steps with %s; extra at the start and end: aware %.1f and %.1f, staged %.1f and %.1f\n",
			r.pattern, r.calls, r.freeing.call(), mebibytes(aware.history.start()), mebibytes(aware.history.end),
			mebibytes(staged.history.start()), mebibytes(staged.history.end))
	}
	return text + aware.noteLine() + staged.noteLine()
}

func footprintCells(f footprint) string {
	return fmt.Sprintf("%7.1f %7.1f %7.1f", mebibytes(f.extra), mebibytes(f.mapped), mebibytes(f.pinned))
}
