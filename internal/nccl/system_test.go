package nccl

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestABIMatchesHeader(t *testing.T) {
	include, toolkit := os.Getenv("NCCL_INCLUDE"), os.Getenv("CUDA_INCLUDE")
	if include == "" || toolkit == "" {
		t.Skip("NCCL_INCLUDE and CUDA_INCLUDE do not name the folders that hold nccl.h and cuda_runtime.h")
	}
	var source strings.Builder
	fmt.Fprintln(&source, `#include "testdata/check_abi.c"`)
	check := func(name string, value uint32) { fmt.Fprintf(&source, "CHECK_CONSTANT(%s, %d)\n", name, value) }
	for code, name := range codeNames {
		check(name, uint32(code))
	}
	for _, c := range dataTypes {
		check(c.name, c.value)
	}
	for _, c := range reductions {
		check(c.name, c.value)
	}
	check("SCATTER_VERSION", uint32(WithScatter))
	fmt.Fprintf(&source, "CHECK_STRUCT(ncclUniqueId, %d)\n", len(ID{}))

	program := filepath.Join(t.TempDir(), "check_abi")
	// Older headers hide ncclBfloat16 unless CUDA has declared its type, which it does only for C++.
	compile := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("CC"), "cc"),
		"-D__CUDA_BF16_TYPES_EXIST__", "-I", include, "-I", toolkit, "-o", program, "-x", "c", "-")
	compile.Stdin = strings.NewReader(source.String())
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if err := exec.CommandContext(t.Context(), program).Run(); err != nil {
		t.Fatalf("the magic number of ncclConfig_t differs: %v", err)
	}
}

func TestLoadNamesTheMissingLibrary(t *testing.T) {
	const library = "libgorun-absent.so"
	if _, err := load(library); err == nil || !strings.Contains(err.Error(), library) {
		t.Fatalf("got %v, want an error that names %s", err, library)
	}
}

func TestVersionText(t *testing.T) {
	for version, want := range map[Version]string{2708: "2.7.8", 20909: "2.9.9", Oldest: "2.18.0", WithScatter: "2.28.3"} {
		if got := version.String(); got != want {
			t.Errorf("version %d reads %q, want %q", version, got, want)
		}
	}
}
