package main

import (
	"context"
	"encoding/csv"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// quick makes the fewest calls that still go through every phase.
const quick = "-n 1 -w 0 "

func mustParse(t *testing.T, args string) *options {
	t.Helper()
	o, err := parseArgs(strings.Fields(args))
	if err != nil {
		t.Fatal(err)
	}
	return o
}

// simulate runs the program on goroutines with a simulated GPU. It returns what
// they printed, and the errors of those that would have printed one.
func simulate(t *testing.T, job ranktest.Job, o *options) (string, error) {
	t.Helper()
	var stdout, stderr strings.Builder
	b := bench{options: o, stdout: &stdout, stderr: &stderr}
	b.connect = func(_ context.Context, body rankFunc, opts ...collective.Option) error {
		job := job
		job.Options = slices.Concat(job.Options, opts)
		failures := make([]error, job.Ranks)
		job.Simulated(t, func(ctx context.Context, c *collective.Comm) error {
			if err := body(ctx, c); !errors.Is(err, errToldElsewhere) {
				failures[c.Rank()] = err
			}
			return nil
		})
		return errors.Join(failures...)
	}
	err := b.run(t.Context())
	return stdout.String(), err
}

// A record is a row of CSV by column.
type record map[string]string

func (r record) number(t *testing.T, column string) float64 {
	t.Helper()
	v, err := strconv.ParseFloat(r[column], 64)
	if err != nil {
		t.Fatalf("%s of %v: %v", column, r, err)
	}
	return v
}

func parseCSV(t *testing.T, text string) []record {
	t.Helper()
	lines, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil || len(lines) < 2 {
		t.Fatalf("want a header and rows, got %v in:\n%s", err, text)
	}
	var records []record
	for _, line := range lines[1:] {
		r := record{}
		for i, column := range lines[0] {
			r[column] = line[i]
		}
		records = append(records, r)
	}
	return records
}

// mustMeasure returns the rows of a run that has to succeed.
func mustMeasure(t *testing.T, job ranktest.Job, o *options) []record {
	t.Helper()
	o.csv = true
	text, err := simulate(t, job, o)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return parseCSV(t, text)
}

// tampered returns p with each rank's part passed through change.
func tampered(p *pattern, change func(context.Context, *endpoint, part) part) *pattern {
	q := *p
	q.plan = func(ctx context.Context, e *endpoint) part { return change(ctx, e, p.plan(ctx, e)) }
	return &q
}
