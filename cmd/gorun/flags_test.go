package main

import (
	"os"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/internal/config"
)

func TestSpellingsOfRankCount(t *testing.T) {
	for _, flag := range []string{"-n 2", "-n2", "-np 2", "-np=2", "--np 2", "--bind none -np 2 --"} {
		gorun(t, append(strings.Fields(flag), "sh", "-c", "echo $GORUN_RANK")...).start().expect("0", "1").exits(0)
	}
}

func TestFlagsEndAtTheProgram(t *testing.T) {
	args := []string{"-np", "-n", "--help", "--", "", `a 'b' $(c);`}
	line := append([]string{"-np", "1", "sh", "-c", `printf '%s\n' "$@"`, "sh"}, args...)
	gorun(t, line...).start().expect(args...).exits(0)
}

func TestLongFlagsTakeOneDashToo(t *testing.T) {
	gorun(t, "-np=1", "-tag-output", "-gpu-mode", "staged", "sh", "-c", "echo $GORUN_GPU_MODE").start().expect("[0] staged").exits(0)
}

func TestSettingsReachRanks(t *testing.T) {
	t.Setenv("GORUN_GPU_MODE", "aware")
	t.Setenv("GORUN_PINNED_BYTES", "8M")
	gorun(t, "-n", "1", "--tag-output", "--gpu-mode", "Staged", "--gpus", "0, 2", "--ipc-cache-entries", "0",
		"--ipc-cache-bytes=2G", "--single-copy=false", "sh", "-c",
		"echo $GORUN_GPU_MODE $GORUN_GPUS $GORUN_IPC_CACHE_ENTRIES $GORUN_IPC_CACHE_BYTES $GORUN_PINNED_BYTES $GORUN_SINGLE_COPY",
	).start().expect("[0] staged 0,2 0 2GiB 8M false").exits(0)
}

func TestBadUsage(t *testing.T) {
	for line, mentions := range map[string][]string{
		"":                                {"no program"},
		"-n 2":                            {"no program"},
		"-n":                              {"-n", "needs an argument"},
		"echo ran":                        {"-n is missing"},
		"-n 0 echo ran":                   {"-n", `"0"`},
		"-n -1 echo ran":                  {"-n", `"-1"`},
		"-np abc echo ran":                {"-np", `"abc"`},
		"-n 1025 echo ran":                {"-n", `"1025"`, "1024"},
		"-n 1 --fast echo ran":            {"--fast"},
		"-n 1 --bind socket echo ran":     {"--bind", `"socket"`, "cores or none"},
		"-n 1 --gpu-mode fast echo ran":   {"--gpu-mode", `"fast"`, "aware or staged"},
		"-n 1 --gpus= echo ran":           {"--gpus", `""`},
		"-n 1 --pinned-bytes 1K echo ran": {"--pinned-bytes", `"1K"`, "4MiB"},
		"-n 1 --stats true echo ran":      {"--stats=true"},
		"-n 1 -tag-output false echo ran": {"-tag-output=false"},
		"-n 1 --single-copy echo ran":     {"--single-copy", `"echo"`, "true or false"},
	} {
		gorun(t, strings.Fields(line)...).start().exits(statusUsage, mentions...)
	}
	t.Setenv("GORUN_GPUS", "x")
	gorun(t, "-n", "1", "echo", "ran").start().exits(statusUsage, `GORUN_GPUS="x"`)
}

func TestHelpAndManualCoverEverySetting(t *testing.T) {
	for name, text := range map[string][]byte{
		"--help":     must(gorun(t, "--help").Output()),
		"the manual": must(os.ReadFile("../../docs/gorun.md")),
	} {
		for _, setting := range config.Table() {
			if !strings.Contains(string(text), "--"+setting.Flag) || !strings.Contains(string(text), setting.Variable) {
				t.Errorf("%s lacks --%s or %s", name, setting.Flag, setting.Variable)
			}
		}
	}
}

func TestVersion(t *testing.T) {
	if fields := strings.Fields(string(must(gorun(t, "--version").Output()))); len(fields) < 3 || fields[0] != "gorun" {
		t.Errorf("got %q, want the name and two versions", fields)
	}
}
