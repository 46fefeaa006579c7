package main

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"math"
	"slices"
	"strings"
)

// An image cannot tell which theme shows it. So there is no background, and every
// colour is a mid tone that stands out from both white and near black.
const ink = "#737c86"

// Dashes tell lines apart where colour does not, and where one covers another.
var pens = []struct{ colour, dashes string }{
	{"#2f7bd6", "none"}, {"#278a4b", "7 5"}, {"#c85f10", "none"},
	{"#9760d4", "2 4"}, {"#cf4482", "10 4 2 4"}, {"#14868e", "14 5"},
}

// The layout, in pixels.
const (
	left, right, top, bottom = 64.0, 520.0, 44.0, 284.0
	height                   = bottom + 48
	labelLeft, labelHeight   = right + 44, 34.0
	fontSize                 = 13
)

const title = "GPU memory that no live buffer accounts for (MiB)"

// An axis maps the values from lo to hi, which are multiples of tick, to pixels.
type axis struct{ lo, hi, tick, from, to float64 }

// newAxis covers lo to hi in at most about seven round intervals.
func newAxis(lo, hi, from, to float64) axis {
	tick := 1.0
	for i := 0; (hi-lo)/tick > 7; i++ {
		tick *= [...]float64{2, 2.5, 2}[i%3]
	}
	lo = math.Floor(lo/tick) * tick
	return axis{lo, max(math.Ceil(hi/tick)*tick, lo+tick), tick, from, to}
}

func (a axis) at(v float64) float64 { return a.from + (v-a.lo)/(a.hi-a.lo)*(a.to-a.from) }

func draw(lines []line) string {
	var lo, hi point // both axes include 0
	labelWidth := textWidth("peak 000000 MiB")
	for _, l := range lines {
		labelWidth = max(labelWidth, textWidth(l.label))
		for _, p := range l.points {
			lo, hi = point{min(lo.step, p.step), min(lo.mib, p.mib)}, point{max(hi.step, p.step), max(hi.mib, p.mib)}
		}
	}
	x, y := newAxis(lo.step, hi.step, left, right), newAxis(lo.mib, hi.mib, bottom, top)

	var svg canvas
	svg.add(`<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" role="img" font-family="Helvetica, Arial, sans-serif" font-size="%d" fill="%s">`,
		labelLeft+labelWidth+8, height, fontSize, ink)
	svg.add(`<title>%s, over steps</title>`, title)
	svg.text(8, 20, `font-weight="bold"`, title)
	for v := y.lo; v <= y.hi; v += y.tick {
		svg.add(`<path d="M%.0f %.1fH%.0f" stroke="%s" stroke-opacity=".3"/>`, left, y.at(v), right, ink)
		svg.text(left-8, y.at(v)+4, `text-anchor="end"`, whole(v))
	}
	for v := x.lo; v <= x.hi; v += x.tick {
		svg.add(`<path d="M%.1f %.0fv5" stroke="%s"/>`, x.at(v), bottom, ink)
		svg.text(x.at(v), bottom+20, `text-anchor="middle"`, whole(v))
	}
	svg.text((left+right)/2, bottom+40, `text-anchor="middle"`, "step")

	for i, labelY := range labelPlaces(lines, y) {
		l, pen := lines[i], pens[i]
		stroke := fmt.Sprintf(`fill="none" stroke="%s" stroke-width="2.5" stroke-dasharray="%s"`, pen.colour, pen.dashes)
		places := make([]string, len(l.points))
		for j, p := range l.points {
			places[j] = fmt.Sprintf("%.1f,%.1f", x.at(p.step), y.at(p.mib))
		}
		svg.add(`<polyline points="%s" %s stroke-linejoin="round"/>`, strings.Join(places, " "), stroke)
		svg.add(`<circle cx="%.1f" cy="%.1f" r="3" fill="%s"/>`, x.at(l.last().step), y.at(l.last().mib), pen.colour)
		svg.add(`<path d="M%.0f %.1fh22" %s/>`, labelLeft-28, labelY, stroke)
		svg.text(labelLeft, labelY+4, fmt.Sprintf(`fill="%s" font-weight="bold"`, pen.colour), l.label)
		svg.text(labelLeft, labelY+19, `font-size="12"`, "peak "+whole(l.peak())+" MiB")
	}
	svg.add(`</svg>`)
	return svg.String()
}

// labelPlaces puts each label level with the end of its line, or as near as the others allow.
func labelPlaces(lines []line, y axis) []float64 {
	places, order := make([]float64, len(lines)), make([]int, len(lines))
	for i, l := range lines {
		places[i], order[i] = y.at(l.last().mib), i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(places[a], places[b]) })
	limit := top
	for _, i := range order {
		places[i] = max(places[i], limit)
		limit = places[i] + labelHeight
	}
	limit = bottom
	for _, i := range slices.Backward(order) {
		places[i] = min(places[i], limit)
		limit = places[i] - labelHeight
	}
	return places
}

// textWidth is a generous guess, since the reader's machine picks the font.
func textWidth(text string) (width float64) {
	for _, r := range text {
		if 'A' <= r && r <= 'Z' || r > 0x7f {
			width += fontSize
		} else {
			width += 0.62 * fontSize
		}
	}
	return width
}

func whole(v float64) string { return fmt.Sprint(int64(math.Round(v))) }

type canvas struct{ strings.Builder }

func (c *canvas) add(format string, args ...any) { fmt.Fprintf(&c.Builder, format+"\n", args...) }

// text is the only way in for what users wrote, and escapes it.
func (c *canvas) text(x, y float64, attributes, text string) {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text)) // a Builder takes every write
	c.add(`<text x="%.1f" y="%.1f" %s>%s</text>`, x, y, attributes, &escaped)
}
