package main

import (
	"encoding/xml"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const (
	header = "label,step,unaccounted_mib\n"
	sample = header + "ours,0,0\nours,60,0\ntheirs,0,3000\ntheirs,30,12000\ntheirs,60,6000\n"
)

func plot(t *testing.T, files ...string) (string, error) {
	t.Helper()
	dir, paths := t.TempDir(), []string{}
	for i, text := range files {
		paths = append(paths, filepath.Join(dir, fmt.Sprint(i, ".csv")))
		if err := os.WriteFile(paths[i], []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	var svg strings.Builder
	err := run(paths, &svg)
	return svg.String(), err
}

type picture struct {
	Texts []struct {
		Y    float64 `xml:"y,attr"`
		Text string  `xml:",chardata"`
	} `xml:"text"`
	Lines []struct {
		Points string `xml:"points,attr"`
	} `xml:"polyline"`
}

// heights parses a plot, and returns it and the y of each text.
func heights(t *testing.T, files ...string) (picture, map[string]float64) {
	t.Helper()
	svg, err := plot(t, files...)
	var p picture
	if err == nil {
		err = xml.Unmarshal([]byte(svg), &p)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, svg)
	}
	y := map[string]float64{}
	for _, text := range p.Texts {
		y[text.Text] = text.Y
	}
	return p, y
}

func TestLinesAreToScaleAndLabelled(t *testing.T) {
	p, y := heights(t, sample)
	if len(p.Lines) != 2 || p.Lines[0].Points != "64.0,284.0 520.0,284.0" || p.Lines[1].Points != "64.0,224.0 292.0,44.0 520.0,164.0" {
		t.Errorf("got the lines %v", p.Lines)
	}
	for _, want := range []string{title, "step", "60", "ours", "peak 0 MiB", "peak 12000 MiB"} {
		if y[want] == 0 {
			t.Errorf("no text %q in %v", want, y)
		}
	}
	if y["theirs"] != 168 || y["6000"] != 168 {
		t.Errorf("want a label and a tick level with the end of the second line, got %v", y)
	}
}

func TestLabelsStayTextAndApart(t *testing.T) {
	labels := []string{`</text><script>alert("x")</script>`, "a, b & c", "=1+1", "007", "%s ]]>", "图"}
	text := header
	for _, label := range labels {
		text += `"` + strings.ReplaceAll(label, `"`, `""`) + "\",0,0\n"
	}
	_, y := heights(t, text)
	for i, label := range labels {
		if y[label] < top || y[label] > height || i > 0 && y[label]-y[labels[i-1]] < labelHeight {
			t.Errorf("%q is missing or has no room: %v", label, y)
		}
	}
}

func TestFilesAsUsersSaveThem(t *testing.T) {
	want, _ := plot(t, sample)
	ours, theirs, _ := strings.Cut(sample, "ours,60,0\n")
	for name, files := range map[string][]string{
		"BOM and CRLF":    {"\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n")},
		"BOM and quotes":  {"\ufeff" + regexp.MustCompile(`\w+`).ReplaceAllString(sample, `"$0"`)},
		"CR":              {strings.ReplaceAll(sample, "\n", "\r")},
		"spaces":          {strings.ReplaceAll(sample, ",", " , ")},
		"no last newline": {strings.TrimSpace(sample)},
		"empty rows":      {sample + ",,\n\n \n"},
		"other columns":   {strings.ReplaceAll(strings.Replace(sample, "step", "Step", 1), "\n", ",x\n")},
		"two files":       {ours + "ours,60,0\n", header + theirs},
	} {
		if got, err := plot(t, files...); err != nil || got != want {
			t.Errorf("%s: got %v, or another picture", name, err)
		}
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "0.csv: the file is empty",
		header:                               "no rows",
		"ours,0,0\n":                         "has no column label",
		"\xff\xfel\x00a\x00":                 "not UTF-8",
		header + "caf\xe9,0,0\n":             "not UTF-8",
		strings.ReplaceAll(sample, ",", ";"): "semicolons",
		`"label";"step";"unaccounted_mib"`:   "semicolons",
		header + "a, b,0,0\n":                "line 2: wrong number of fields: quote",
		header + "a,0,\"1,5\"\n":             `line 2: unaccounted_mib is "1,5"`,
		header + "a,NaN,0\n":                 `step is "NaN"`,
		header + "\"a,0,0\n":                 "quoted-field",
		header + ",0,0\n":                    "the label is blank",
		sample + "ours,0,0\n":                `line 7: step 0 of "ours" follows step 60`,
		sample + "a,0,0\nb,0,0\nc,0,0\nd,0,0\ne,0,0\n": "7 labels",
	} {
		if svg, err := plot(t, text); err == nil || svg != "" || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q and no output", text, err, want)
		}
	}
}

func TestColoursShowInBothThemes(t *testing.T) {
	// WCAG's relative luminance, plus the 0.05 of its contrast ratio.
	brightness := func(colour string) float64 {
		var rgb [3]uint8
		if _, err := fmt.Sscanf(colour, "#%02x%02x%02x", &rgb[0], &rgb[1], &rgb[2]); err != nil {
			t.Fatal(err)
		}
		sum := 0.05
		for i, weight := range []float64{0.2126, 0.7152, 0.0722} {
			sum += weight * math.Pow((float64(rgb[i])/255+0.055)/1.055, 2.4)
		}
		return sum
	}
	colours := []string{ink}
	for _, pen := range pens {
		colours = append(colours, pen.colour)
	}
	for _, colour := range colours {
		light, dark := brightness("#ffffff")/brightness(colour), brightness(colour)/brightness("#0d1117")
		if light < 4 || dark < 4 {
			t.Errorf("%s has a contrast of %.1f on GitHub's light theme and %.1f on its dark one, want 4", colour, light, dark)
		}
	}
}
