package collectivetest

import (
	"flag"
	"fmt"
	"iter"
	"path/filepath"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"
)

// ownPrefix starts the names of this package's functions.
var ownPrefix = reflect.TypeFor[event]().PkgPath() + "."

// callers yields the calling goroutine's frames, innermost first, less those of
// this package and of the runtime.
func callers() iter.Seq[runtime.Frame] {
	return func(yield func(runtime.Frame) bool) {
		var pcs [64]uintptr
		frames := runtime.CallersFrames(pcs[:runtime.Callers(0, pcs[:])])
		for more := true; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			if !strings.HasPrefix(frame.Function, ownPrefix) && !inRuntime(frame) && !yield(frame) {
				return
			}
		}
	}
}

func inRuntime(frame runtime.Frame) bool {
	return strings.HasPrefix(frame.Function, "runtime.") || strings.HasPrefix(frame.Function, "internal/runtime/")
}

// position returns the file and line of frame as package testing prints them.
func position(frame runtime.Frame) string {
	if frame.File == "" {
		return ""
	}
	if full := flag.Lookup("test.fullpath"); full == nil || full.Value.String() != "true" {
		frame.File = filepath.Base(frame.File)
	}
	return fmt.Sprintf("%s:%d", frame.File, frame.Line)
}

// A goroutineID is how a goroutine's trace starts: "goroutine 7 ".
type goroutineID string

func currentGoroutine() goroutineID {
	return goroutineID("goroutine " + strings.Fields(string(debug.Stack()))[1] + " ")
}

// stack returns the trace of a goroutine, or nothing if it has ended.
func (id goroutineID) stack() string {
	all := make([]byte, 16<<20)
	for trace := range strings.SplitSeq(string(all[:runtime.Stack(all, true)]), "\n\n") {
		if strings.HasPrefix(trace, string(id)) {
			return trace
		}
	}
	return ""
}
