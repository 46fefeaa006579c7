package main

import "fmt"

// A format turns results, in the order that they are measured, into lines of text.
type format interface {
	heading(job string) string
	row(result) string
}

func newFormat(o *options) format {
	switch {
	case o.csv:
		return csvFormat{o}
	case o.compare:
		return &comparison{options: o}
	}
	return &table{options: o}
}

// method is the heading of the formats that people read.
func (o *options) method(job string) string {
	batch := fmt.Sprint("about ", batchTime)
	if o.calls > 0 {
		batch = fmt.Sprint(o.calls, " calls")
	}
	text := fmt.Sprintf("# gorun bench; %s\n# times are the median of %d batches of %s, each timed by its slowest rank\n", job, batches, batch)
	if o.rewrite {
		text += "# they include rewriting the send buffer before each call\n"
	}
	return text
}

func (r *result) count() int { return r.element.Count(r.size) }

func (r *result) typeName() string {
	if r.pattern.empty {
		return "none"
	}
	return r.element.String()
}

// rootRank is -1 where there is none, as in nccl-tests.
func (r *result) rootRank() int {
	if !r.pattern.rooted {
		return -1
	}
	return r.root
}

// bandwidths are in GB/s.
func (r *result) bandwidths() (alg, bus float64) {
	alg, bus = 1, 1
	if r.pattern.bandwidth != nil {
		alg, bus = r.pattern.bandwidth(float64(r.ranks))
	}
	alg *= float64(r.size) / r.microseconds / 1e3
	return alg, alg * bus
}

// noteLine is blank unless the data took another route than the row claims.
func (r *result) noteLine() string {
	if r.route.note == "" {
		return ""
	}
	return fmt.Sprintf("# note on %v in the row above: %s\n", r.memory, r.route.note)
}

func mebibytes(bytes int64) float64 { return float64(bytes) / (1 << 20) }
