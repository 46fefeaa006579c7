package ucx_test

import (
	"bytes"
	"os"
	"os/exec"
	"testing"

	"github.com/gorun-hpc/gorun/internal/ucx/ucxtest"
)

func TestClusterUCXKeepsOutOfTheProgramsOutput(t *testing.T) {
	if ucxtest.Require(t); os.Getenv(childVariable) != "" {
		return
	}
	for _, asked := range []string{"", "stdout"} {
		var stdout, stderr bytes.Buffer
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
		child.Env = append(os.Environ(), childVariable+"=1", "UCX_LOG_LEVEL=debug", "UCX_LOG_FILE="+asked)
		child.Stdout, child.Stderr = &stdout, &stderr
		err := child.Run()
		inOut, inErr := bytes.Contains(stdout.Bytes(), []byte("UCX  DEBUG")), bytes.Contains(stderr.Bytes(), []byte("UCX  DEBUG"))
		if err != nil || inOut != (asked == "stdout") || inErr == inOut {
			t.Errorf("with UCX_LOG_FILE=%q: %v; it logged to standard output %t, and to standard error %t", asked, err, inOut, inErr)
		}
	}
}
