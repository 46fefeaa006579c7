package main

import (
	"encoding/csv"
	"strconv"
	"strings"
)

// csvFormat leaves blank the fields that do not apply to a row.
type csvFormat struct{ *options }

func (csvFormat) heading(string) string {
	return csvLine(
		"pattern", "memory", "ranks", "bytes", "microseconds",
		"count", "type", "redop", "root", "algbw_gbps", "busbw_gbps", "wrong",
		"calls", "rewrite", "transport",
		"gpu_extra_bytes", "mapped_bytes", "pinned_bytes", "gpu_start_bytes", "gpu_end_bytes", "free", "note")
}

func (f csvFormat) row(r result) string {
	decimal := func(v float64) string { return strconv.FormatFloat(v, 'f', 3, 64) }
	whole := func(n int64) string { return strconv.FormatInt(n, 10) }
	var algbw, busbw, extra, mapped, pinned, start, end string
	if r.memory.onDevice() {
		extra, mapped, pinned = whole(r.held.extra), whole(r.held.mapped), whole(r.held.pinned)
	}
	if r.history != nil {
		start, end = whole(r.history.start()), whole(r.history.end)
	} else if !r.pattern.timesReturn {
		alg, bus := r.bandwidths()
		algbw, busbw = decimal(alg), decimal(bus)
	}
	return csvLine(
		r.pattern.name, r.memory.name, strconv.Itoa(r.ranks), strconv.Itoa(r.size), decimal(r.microseconds),
		strconv.Itoa(r.count()), r.typeName(), r.op.String(), strconv.Itoa(r.rootRank()), algbw, busbw, whole(r.wrong),
		strconv.Itoa(r.calls), strconv.FormatBool(f.rewrite), r.route.transports,
		extra, mapped, pinned, start, end, r.freeing.String(), r.route.note)
}

func csvLine(fields ...string) string {
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // a Builder takes every write
	return line.String()
}
