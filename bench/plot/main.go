// Plot draws unaccounted GPU memory over steps as an SVG:
//
//	gorun -n 2 ./bench --patterns resize --memory aware --series gorun.csv
//	go run ./bench/plot gorun.csv other.csv > memory.svg
//
// Each file has the columns label, step and unaccounted_mib, and each label becomes a line.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

var errUsage = errors.New("usage: plot FILE.csv... > FILE.svg, with the columns " + strings.Join(columns[:], ","))

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "plot:", err)
		os.Exit(1)
	}
}

func run(paths []string, out io.Writer) error {
	if len(paths) == 0 || strings.HasPrefix(paths[0], "-") {
		return errUsage
	}
	var lines []line
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if lines, err = readLines(lines, string(text)); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	if len(lines) > len(pens) {
		return fmt.Errorf("there are %d labels, and only %d can be told apart", len(lines), len(pens))
	}
	_, err := io.WriteString(out, draw(lines))
	return err
}
