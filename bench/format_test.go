package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/internal/ranktest"
)

func sample(p *pattern, m *memory, microseconds float64) result {
	r := result{cell: cell{pattern: p, element: float32Element, size: 8000}, memory: m, ranks: 4, root: 3, calls: 7, microseconds: microseconds}
	if p.reduces {
		r.op = reductions[0]
	}
	return r
}

// squeezed returns the lines of text with single spaces between their fields.
func squeezed(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return lines
}

func TestTable(t *testing.T) {
	for p, want := range map[*pattern]string{
		latency:   "8000 2000 float32 none -1 2.000 4.000 4.000 0",
		broadcast: "8000 2000 float32 none 3 2.000 4.000 4.000 0",
		reduce:    "8000 2000 float32 sum 3 2.000 4.000 4.000 0",
		allreduce: "8000 2000 float32 sum -1 2.000 4.000 6.000 0",
		scatter:   "8000 2000 float32 none 3 2.000 16.000 12.000 0",
		gather:    "8000 2000 float32 none 3 2.000 16.000 12.000 0",

		allgather:     "8000 2000 float32 none -1 2.000 16.000 12.000 0",
		reduceScatter: "8000 2000 float32 sum -1 2.000 16.000 12.000 0",
		alltoall:      "8000 2000 float32 none -1 2.000 16.000 12.000 0",
	} {
		f, r := newFormat(defaultOptions()), sample(p, hostMemory, 2)
		const columns = "# size count type redop root time(us) algbw(GB/s) busbw(GB/s) #wrong"
		if first := squeezed(f.row(r)); !slices.Equal(first[2:], []string{columns, want}) {
			t.Errorf("%v: got %q, want the columns and %q", p, first, want)
		}
		if second := squeezed(f.row(r)); !slices.Equal(second, []string{want}) {
			t.Errorf("%v: the second row is %q", p, second)
		}
	}
}

func TestCSV(t *testing.T) {
	f, r := newFormat(mustParse(t, "--csv")), sample(gather, awareMemory, 2)
	r.held, r.route = footprint{1, 2, 3}, route{"staging", "a, b"}
	if got := f.heading(""); !strings.HasPrefix(got, "pattern,memory,ranks,bytes,microseconds,") {
		t.Errorf("the header is %q", got)
	}
	const want = `gather,aware,4,8000,2.000,2000,float32,none,3,16.000,12.000,0,7,false,staging,1,2,3,,,,"a, b"` + "\n"
	if got := f.row(r); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestComparisonPairsRows(t *testing.T) {
	f := newFormat(mustParse(t, "--compare-gpu"))
	aware, staged := sample(halo, awareMemory, 2), sample(halo, stagedMemory, 5)
	aware.held, aware.wrong = footprint{extra: 1 << 20, mapped: 2 << 20}, 1
	staged.held, staged.wrong = footprint{extra: 3 << 20, pinned: 4 << 20}, 2
	lines := squeezed(f.row(aware) + f.row(sample(halo, awareMemory, 10)) + f.row(staged) + f.row(sample(halo, stagedMemory, 1)))
	want := []string{
		"halo 8000 float32 none 2.00 5.00 2.50 1.0 2.0 0.0 3.0 0.0 4.0 3",
		"halo 8000 float32 none 10.00 1.00 0.10 0.0 0.0 0.0 0.0 0.0 0.0 0",
	}
	if got := lines[len(lines)-2:]; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCompareGPU(t *testing.T) {
	text, err := simulate(t, ranktest.Job{Ranks: 2}, mustParse(t, quick+"--compare-gpu --sizes 16,64K --steps 3"))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "#") {
			got = append(got, strings.Join(strings.Fields(line)[:2], " "))
		}
	}
	want := []string{
		"latency 16", "latency 65536", "halo 16", "halo 65536", "allreduce 16", "allreduce 65536",
		"broadcast 16", "broadcast 65536", "churn 65536",
	}
	if !slices.Equal(got, want) || strings.Count(text, "# first use of") != 2 {
		t.Errorf("want a line on the first use of each mode, and the rows %q:\n%s", want, text)
	}
	t.Log("\n" + text)
}
