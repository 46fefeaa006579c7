package main

import (
	"bytes"
	"fmt"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// heat runs main in three processes, and returns their lines, tagged by rank.
func heat(t *testing.T, args string) (string, error) {
	return ranktest.Job{Ranks: 3}.Launch(t, func() {
		os.Args = strings.Fields("heat --device=cpu --output= " + args)
		main()
	})
}

func TestOutput(t *testing.T) {
	field, _ := reference(options{grid: grid{30}, steps: 5, interval: 2})
	output, err := heat(t, "--size=30 --steps=5 --interval=2")
	for _, want := range []string{
		"[0] heat: 30 x 30 grid, 3 rank(s) on CPUs (--device cpu)\n",
		"step      2 ", "step      4 ", "step      5 ",
		fmt.Sprintf("checksum   %016x\n", checksum(field)),
		"shm        5120 bytes of halos", // four halos of 32 values in each of 5 steps
	} {
		if err != nil || strings.Count(output, want) != 1 {
			t.Errorf("want %q once, got %v and:\n%s", want, err, output)
		}
	}
}

func TestHelp(t *testing.T) {
	if output, err := heat(t, "--help"); err != nil || strings.Count(output, "--tolerance") != 1 {
		t.Errorf("want the usage once, got %v and:\n%s", err, output)
	}
}

func TestBadInputGetsOneMessage(t *testing.T) {
	for i, bad := range []struct{ args, want string }{
		{"--size=2", "--size 2: want at least 3"},
		{"--size=-1", "--size -1: want at least 3"},
		{"--size=9223372036854775807", "--size 9223372036854775807: needs"},
		{"--size=big", `"big" for "--size"`},
		{"--steps=-1", "--steps -1: "},
		{"--interval=0", "--interval 0: "},
		{"--tolerance=NaN", "--tolerance NaN: "},
		{"--device=tpu", `--device "tpu": `},
		{"--output=missing/heat.png", "--output missing/heat.png: no such file"},
		{"--output=.", "--output .: not a regular file"},
		{"--sise=9", "unknown flag: --sise"},
		{"100", `unexpected argument "100"`},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			output, err := heat(t, bad.args)
			if err == nil || !strings.Contains(output, bad.want) || strings.Count(output, "\n") != 1 {
				t.Errorf("%s: want failure and one line with %q, got %v and:\n%s", bad.args, bad.want, err, output)
			}
		})
	}
}

func TestFailedRunLeavesOutputAlone(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("old.png", []byte("old"), 0o666); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"old.png", "new.png"} {
		ranktest.Job{Ranks: 2}.Goroutines(t, expectRun("--size=99999999 --output="+name, "returned: --size 99999999: needs"))
	}
	if old, err := os.ReadFile("old.png"); string(old) != "old" {
		t.Errorf("old.png holds %q, %v", old, err)
	}
	if names, err := filepath.Glob("*"); len(names) != 1 {
		t.Errorf("the folder holds %q, %v", names, err)
	}
}

func TestPictureShowsTheField(t *testing.T) {
	t.Chdir(t.TempDir())
	ranktest.Job{Ranks: 2}.Goroutines(t, expectRun("--device=cpu --output=heat.png", "returned: <nil>"))
	encoded, err := os.ReadFile("heat.png")
	if err != nil {
		t.Fatal(err)
	}
	picture, err := png.Decode(bytes.NewReader(encoded))
	if err != nil {
		t.Fatal(err)
	}
	field, _ := reference(options{grid: grid{30}, steps: 5, interval: 5})
	pixel := func(value float64) color.RGBA {
		at := slices.Index(field, value)
		return color.RGBAModel.Convert(picture.At(at%32, at/32)).(color.RGBA)
	}
	hot, zero, cold := pixel(slices.Max(field)), pixel(0), pixel(slices.Min(field))
	if hot.R/2 < hot.B || cold.B/2 < cold.R || min(zero.R, zero.G, zero.B) < 240 {
		t.Errorf("hot, zero and cold are %v, %v and %v, want red, white and blue", hot, zero, cold)
	}
}
