// Package ptx reads the signatures of kernels from PTX text, which the driver
// neither reports nor checks a launch against.
package ptx

import (
	"regexp"
	"strconv"
	"strings"
)

// Param is a kernel parameter and its place among the bytes given to a launch.
type Param struct {
	Type         string // such as "u64" or "f32"; a struct is an array such as "b8[24]"
	Offset, Size int
}

// Signature lists a kernel's parameters.
type Signature []Param

// Size returns the bytes that a launch passes. There is no padding at the end.
func (s Signature) Size() int {
	if len(s) == 0 {
		return 0
	}
	last := s[len(s)-1]
	return last.Offset + last.Size
}

var (
	comment = regexp.MustCompile(`//.*|(?s:/\*.*?\*/)`)
	entry   = regexp.MustCompile(`\.entry\s+([\w$%]+)\s*(?:\(([^)]*)\))?`)
	// An alignment after the type describes what a pointer points to.
	param = regexp.MustCompile(`\.param\s*(?:\.align\s+([1-9]\d{0,3})\s*)?\.([bsuf])(8|16|32|64)\b[^,\[]*(?:\[(\d{1,9})\])?`)
)

// Entries returns the signature of each kernel in text, by name. It leaves out
// a kernel with a parameter that is not plain data, such as a texture.
func Entries(text string) map[string]Signature {
	entries := make(map[string]Signature)
	for _, match := range entry.FindAllStringSubmatch(comment.ReplaceAllString(text, " "), -1) {
		name, list := match[1], match[2]
		if s := parseParams(list); len(s) == strings.Count(list, ".param") {
			entries[name] = s
		}
	}
	return entries
}

func parseParams(list string) Signature {
	var s Signature
	for _, match := range param.FindAllStringSubmatch(list, -1) {
		alignment, kind, bits, length := match[1], match[2], match[3], match[4]
		width := number(bits) / 8
		align := max(width, number(alignment))
		p := Param{Type: kind + bits, Offset: (s.Size() + align - 1) / align * align, Size: width}
		if length != "" {
			p.Type += "[" + length + "]"
			p.Size *= number(length)
		}
		s = append(s, p)
	}
	return s
}

// number reads an optional group of digits, giving 0 when it is absent.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
