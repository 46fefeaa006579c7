package main

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
	"slices"
)

// checkOutput finds out whether path can be written, and leaves it as it was.
func checkOutput(path string) error {
	if path == "" {
		return nil
	}
	info, err := os.Stat(path)
	exists := err == nil
	if exists && !info.Mode().IsRegular() {
		return fmt.Errorf("--output %s: not a regular file", path)
	}
	flags := os.O_WRONLY
	if !exists {
		flags |= os.O_CREATE | os.O_EXCL
	}
	file, err := os.OpenFile(path, flags, 0o666)
	if err != nil {
		return fmt.Errorf("--output %s: %w", path, errors.Unwrap(err))
	}
	if exists {
		return file.Close()
	}
	return errors.Join(file.Close(), os.Remove(path))
}

// writePicture draws a pixel for each point, scaled to the largest magnitude.
func writePicture(path string, g grid, field []float64) error {
	peak := max(slices.Max(field), -slices.Min(field), math.SmallestNonzeroFloat64)
	picture := image.NewPaletted(image.Rect(0, 0, g.width(), g.width()), palette())
	for i, v := range field {
		picture.Pix[i] = uint8(math.Round(127 * (1 + v/peak)))
	}
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, picture); err != nil {
		return err
	}
	return os.WriteFile(path, encoded.Bytes(), 0o666)
}

// palette runs from blue through white, at 127, to red. Lightness falls alike on
// both sides, so it shows the magnitude while hue shows the sign.
func palette() color.Palette {
	stops := [][3]float64{{12, 44, 98}, {62, 140, 196}, {248, 246, 242}, {216, 98, 70}, {98, 8, 30}}
	colors := make(color.Palette, 255)
	for i := range colors {
		at := float64(i*(len(stops)-1)) / 254
		from, to := stops[int(at)], stops[int(math.Ceil(at))]
		mix := func(k int) uint8 { return uint8(from[k] + (to[k]-from[k])*(at-math.Floor(at))) }
		colors[i] = color.RGBA{R: mix(0), G: mix(1), B: mix(2), A: 255}
	}
	return colors
}
