package main

import (
	"errors"
	"strings"

	"github.com/gorun-hpc/gorun/internal/config"
	"github.com/gorun-hpc/gorun/internal/elem"
)

// sizeFlags gives the sizes to measure: a list, or without one, a sweep.
type sizeFlags struct {
	list                      []int
	smallest, largest, factor int
}

func (s *sizeFlags) all() []int {
	if s.list != nil {
		return s.list
	}
	sizes := []int{s.smallest}
	for size := s.smallest; size <= s.largest/s.factor; {
		size *= s.factor
		sizes = append(sizes, size)
	}
	return sizes
}

// largestFlag names the flag that asked for size, the largest of all.
func (s *sizeFlags) largestFlag(size int) string {
	if s.list != nil {
		return "--sizes " + formatSize(size)
	}
	return "-e " + formatSize(s.largest)
}

func (s *sizeFlags) check(widest elem.Type) error {
	flag := "--sizes"
	if s.list == nil {
		flag = "-b" // the rest of a sweep are multiples of it
		if s.smallest > s.largest {
			return usagef("-b %s is larger than -e %s", formatSize(s.smallest), formatSize(s.largest))
		}
	}
	for _, size := range s.all() {
		if size%widest.Size() != 0 {
			return usagef("%s %s is not a multiple of the %d bytes in a %v", flag, formatSize(size), widest.Size(), widest)
		}
	}
	return nil
}

func (s *sizeFlags) setList(text string) error {
	words := strings.Split(text, ",")
	s.list = make([]int, len(words))
	for i, word := range words {
		if err := sizeOf(&s.list[i])(word); err != nil {
			return err
		}
	}
	return nil
}

// sizeOf returns a flag's parser for a size.
func sizeOf(size *int) func(string) error {
	return func(text string) error {
		n, err := config.ParseBytes(text)
		if err == nil && n == 0 {
			return errors.New("a size must be more than 0")
		}
		*size = int(n)
		return err
	}
}

func formatSize(size int) string { return config.FormatBytes(int64(size)) }

func formatSizes(sizes []int) string {
	words := make([]string, len(sizes))
	for i, size := range sizes {
		words[i] = formatSize(size)
	}
	return strings.Join(words, ",")
}
