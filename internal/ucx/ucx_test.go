package ucx

import (
	"cmp"
	"os"
	"os/exec"
	"testing"
)

func TestABIMatchesHeader(t *testing.T) {
	include := os.Getenv("UCX_INCLUDE")
	if include == "" {
		t.Skip("UCX_INCLUDE does not name the folder that holds ucp/api/ucp.h")
	}
	compile := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("CC"), "cc"), "-fsyntax-only", "-I", include, "testdata/check_abi.c")
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestTransportsThatKeepGPUMemoryAreBarred(t *testing.T) {
	for _, test := range []struct{ given, withCUDA, without string }{
		{"", "^cuda_ipc,gdr_copy", "^cuda_ipc,gdr_copy,cuda_copy"},
		{"all", "^cuda_ipc,gdr_copy", "^cuda_ipc,gdr_copy,cuda_copy"},
		{"^ud", "^ud,cuda_ipc,gdr_copy", "^ud,cuda_ipc,gdr_copy,cuda_copy"},
		{"rc,cuda", "rc,cuda_copy", "rc"},
		{`\cuda_ipc,tcp,cuda_copy,gdr_copy`, "tcp,cuda_copy", "tcp"},
	} {
		if with, without := restrict(test.given, true), restrict(test.given, false); with != test.withCUDA || without != test.without {
			t.Errorf("%q became %q with CUDA and %q without, want %q and %q", test.given, with, without, test.withCUDA, test.without)
		}
	}
}
