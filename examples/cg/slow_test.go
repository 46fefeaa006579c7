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

func TestClassA(t *testing.T) { testClass(t, "A") }

func TestExactZetaOfClassS(t *testing.T) { testExact(t, classes["S"]) }

// The test starts itself again as the program, with an answer that is just too far off.
func TestWrongAnswerFailsTheProgram(t *testing.T) {
	if os.Getenv("CG_TEST_MAIN") != "" {
		wrong := classes["S"]
		wrong.zeta *= 1 + 2e-10
		classes["S"], os.Args = wrong, []string{"cg"}
		main()
	}
	program := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	program.Env = append(os.Environ(), "CG_TEST_MAIN=1")
	output, err := program.CombinedOutput()
	const want = "verification failed: zeta has a relative error of 2.0e-10"
	if program.ProcessState.ExitCode() != 1 || !strings.Contains(string(output), want) {
		t.Errorf("want status 1 and %q, got %v and:\n%s", want, err, output)
	}
}
