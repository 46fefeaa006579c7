package config

import (
	"math"
	"strconv"
	"strings"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// prefixes are the size prefixes; each is 1024 times the one before.
const prefixes = "KMGT"

// ParseBytes reads a size: a whole number and an optional unit, as in 8, 1K,
// 16MB or 2GiB. Every unit is a power of 1024, as in nccl-tests. Case and blanks
// around the number are ignored.
func ParseBytes(text string) (int64, error) {
	size := strings.ToUpper(strings.TrimSpace(text))
	unit := strings.TrimLeft(size, "0123456789")
	digits := size[:len(size)-len(unit)]
	scale, known := unitBytes(strings.TrimSpace(unit))
	if digits == "" || !known {
		return 0, errs.Invalidf("size %q: want a whole number of bytes, K, M, G or T, such as 4096 or 512MiB", text)
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || n > math.MaxInt64/scale {
		return 0, errs.Invalidf("size %q: want less than 8 EiB", text)
	}
	return n * scale, nil
}

func unitBytes(unit string) (scale int64, known bool) {
	if unit == "" || unit == "B" {
		return 1, true
	}
	i, suffix := strings.IndexByte(prefixes, unit[0]), unit[1:]
	if i < 0 || (suffix != "" && suffix != "B" && suffix != "IB") {
		return 0, false
	}
	return 1 << (10 * (i + 1)), true
}

// FormatBytes writes n in the largest unit that divides it, as in 1000B or
// 64MiB. It never rounds, so ParseBytes gives back any n that is not negative.
func FormatBytes(n int64) string {
	unit := "B"
	for _, prefix := range prefixes {
		if n == 0 || n%1024 != 0 {
			break
		}
		n, unit = n/1024, string(prefix)+"iB"
	}
	return strconv.FormatInt(n, 10) + unit
}
