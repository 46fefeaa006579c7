package cuda

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestABIMatchesHeader(t *testing.T) {
	include := os.Getenv("CUDA_INCLUDE")
	if include == "" {
		t.Skip("CUDA_INCLUDE does not name the folder that holds cuda.h")
	}
	var source strings.Builder
	fmt.Fprintln(&source, `#include "testdata/check_abi.c"`)
	for code, name := range codeNames {
		fmt.Fprintf(&source, "CHECK_CONSTANT(%s, %d)\n", name, code)
	}
	fmt.Fprintf(&source, "CHECK_STRUCT(CUuuid, %d)\n", len(UUID{}))
	fmt.Fprintf(&source, "CHECK_STRUCT(CUipcMemHandle, %d)\n", len(IPCHandle{}))

	compile := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("CC"), "cc"), "-fsyntax-only", "-I", include, "-x", "c", "-")
	compile.Stdin = strings.NewReader(source.String())
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestLoadNamesTheMissingLibrary(t *testing.T) {
	const library = "libgorun-absent.so"
	if _, err := load(library); err == nil || !strings.Contains(err.Error(), library) {
		t.Fatalf("got %v, want an error that names %s", err, library)
	}
}

func TestCodeText(t *testing.T) {
	for code, want := range map[Code]string{ErrOutOfMemory: "CUDA_ERROR_OUT_OF_MEMORY", 912: "CUDA error 912"} {
		if got := code.Error(); got != want {
			t.Errorf("code %d reads %q, want %q", code, got, want)
		}
	}
}
