//go:build !race

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// These tests take too long under the race detector.

func TestClassW(t *testing.T) { testClass(t, "W") }

// The test starts itself again as the program, with an answer that is just too far off.
func TestWrongAnswerFailsTheProgram(t *testing.T) {
	if os.Getenv("FFT_TEST_MAIN") != "" {
		wrong := classes["S"]
		wrong.checksums[steps-1] += 2e-9i
		classes["S"], os.Args = wrong, []string{"fft"}
		main()
	}
	program := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	program.Env = append(os.Environ(), "FFT_TEST_MAIN=1")
	output, err := program.CombinedOutput()
	const want = "verification failed: the checksum of step 6 has a relative error of "
	if program.ProcessState.ExitCode() != 1 || !strings.Contains(string(output), want) {
		t.Errorf("want status 1 and %q, got %v and:\n%s", want, err, output)
	}
}
