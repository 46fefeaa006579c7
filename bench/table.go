package main

import "fmt"

// table prints the columns of nccl-tests, under a title for each pattern and memory.
type table struct {
	*options
	last result
}

func (t *table) heading(job string) string { return t.method(job) }

func (t *table) row(r result) string {
	columns, line := timeColumns, timeLine
	if r.history != nil {
		columns, line = historyColumns, historyLine
	} else if r.pattern.timesReturn {
		columns, line = returnColumns, returnLine
	}
	var title string
	if r.pattern != t.last.pattern || r.memory != t.last.memory {
		title = fmt.Sprintf("#\n# %v, %v memory: %s\n%s", r.pattern, r.memory, r.pattern.about, columns)
	}
	t.last = r
	return title + line(&r) + r.noteLine()
}

const timeColumns = "" +
	"#       size        count       type  redop  root     time(us)  algbw(GB/s)  busbw(GB/s)  #wrong\n"

func timeLine(r *result) string {
	alg, bus := r.bandwidths()
	return fmt.Sprintf("%12d %12d %10s %6v %5d %12.3f %12.3f %12.3f %7d\n",
		r.size, r.count(), r.typeName(), r.op, r.rootRank(), r.microseconds, alg, bus, r.wrong)
}

const historyColumns = "" +
	"# start, peak and end are GPU memory that no live buffer accounts for, over all ranks\n" +
	"#       size        steps       type  redop    free     step(us)  start(MiB)   peak(MiB)    end(MiB)  #wrong\n"

func historyLine(r *result) string {
	return fmt.Sprintf("%12d %12d %10s %6v %7v %12.3f %11.1f %11.1f %11.1f %7d\n",
		r.size, r.calls, r.typeName(), r.op, r.freeing, r.microseconds,
		mebibytes(r.history.start()), mebibytes(r.held.extra), mebibytes(r.history.end), r.wrong)
}

const returnColumns = "" +
	"# held is the most that was still in use when cuMemFree had returned\n" +
	"#       size       trials   held(MiB)   worst(ms)  #wrong\n"

func returnLine(r *result) string {
	return fmt.Sprintf("%12d %12d %11.1f %11.1f %7d\n", r.size, r.calls, mebibytes(r.held.extra), r.microseconds/1e3, r.wrong)
}
