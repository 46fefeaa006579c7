package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

var columns = [...]string{"label", "step", "unaccounted_mib"}

// A line is the rows that have one label, in order of step.
type line struct {
	label  string
	points []point
}

type point struct{ step, mib float64 }

// readLines adds the rows of a CSV file to lines.
func readLines(lines []line, text string) ([]line, error) {
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return nil, errors.New("the encoding is not UTF-8: save it as CSV in UTF-8")
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff"))
	reader := csv.NewReader(strings.NewReader(text))
	reader.TrimLeadingSpace = true
	places, err := readHeader(reader)
	if err != nil {
		return nil, err
	}
	for rows := 0; ; {
		fields, err := reader.Read()
		switch {
		case errors.Is(err, io.EOF) && rows == 0:
			return nil, errors.New("there are no rows under the header")
		case errors.Is(err, io.EOF):
			return lines, nil
		case strings.Join(fields, "") == "" && (err == nil || errors.Is(err, csv.ErrFieldCount)):
			continue // spreadsheets save empty rows as commas
		case errors.Is(err, csv.ErrFieldCount):
			return nil, fmt.Errorf("%w: quote a label that has a comma", err)
		case err != nil:
			return nil, err
		}
		rows++
		if lines, err = addRow(lines, fields[places[0]], fields[places[1]], fields[places[2]]); err != nil {
			number, _ := reader.FieldPos(0)
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
}

// readHeader returns the place of each of columns.
func readHeader(reader *csv.Reader) (places [len(columns)]int, err error) {
	reader.LazyQuotes = true // so that quoted names between semicolons get the message below
	header, err := reader.Read()
	reader.LazyQuotes = false
	switch {
	case errors.Is(err, io.EOF):
		return places, errors.New("the file is empty")
	case err != nil:
		return places, err
	case len(header) == 1 && strings.ContainsAny(header[0], ";\t"):
		return places, errors.New("the fields are separated by semicolons or tabs: want commas")
	}
	for i, name := range columns {
		places[i] = slices.IndexFunc(header, func(field string) bool { return strings.EqualFold(strings.TrimSpace(field), name) })
		if places[i] < 0 {
			return places, fmt.Errorf("the header %q has no column %s: want %s", strings.Join(header, ","), name, strings.Join(columns[:], ","))
		}
	}
	return places, nil
}

func addRow(lines []line, label, step, mib string) (_ []line, err error) {
	var p point
	if p.step, err = number(columns[1], step); err != nil {
		return nil, err
	}
	if p.mib, err = number(columns[2], mib); err != nil {
		return nil, err
	}
	if label = strings.TrimSpace(label); label == "" {
		return nil, errors.New("the label is blank")
	}
	i := slices.IndexFunc(lines, func(l line) bool { return l.label == label })
	if i < 0 {
		return append(lines, line{label, []point{p}}), nil
	}
	if last := lines[i].last().step; p.step <= last {
		return nil, fmt.Errorf("step %v of %q follows step %v: give each run its own label", p.step, label, last)
	}
	lines[i].points = append(lines[i].points, p)
	return lines, nil
}

func number(column, field string) (float64, error) {
	const limit = 1e9
	v, err := strconv.ParseFloat(strings.TrimSpace(field), 64)
	if err != nil || !(math.Abs(v) <= limit) { // refuses NaN too
		return 0, fmt.Errorf("%s is %q: want a number such as 1234.5, at most %g", column, field, limit)
	}
	return v, nil
}

func (l line) last() point { return l.points[len(l.points)-1] }

func (l line) peak() float64 {
	peak := l.points[0].mib
	for _, p := range l.points {
		peak = max(peak, p.mib)
	}
	return peak
}
