package main

import (
	"errors"
	"os"
	"strconv"
)

// A seriesFile is the path given to --series. It gets the steps of resize, in the
// form that bench/plot reads.
type seriesFile string

func (f seriesFile) create() error {
	if f == "" {
		return nil
	}
	if err := os.WriteFile(string(f), []byte(csvLine("label", "step", "unaccounted_mib")), 0o666); err != nil {
		return usagef("--series: %w", err)
	}
	return nil
}

func (f seriesFile) add(r result) error {
	if f == "" || r.pattern != resize {
		return nil
	}
	label := "gorun"
	if r.memory != awareMemory {
		label += " " + r.memory.name
	}
	label += " (" + r.freeing.call() + ")"
	var text []byte
	for step, bytes := range r.history.readings {
		text = append(text, csvLine(label, strconv.Itoa(step), strconv.FormatFloat(mebibytes(bytes), 'f', -1, 64))...)
	}
	file, err := os.OpenFile(string(f), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}
