package bootstrap_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/collective"
)

// With this as its first argument, the test binary is a rank, and plays the part
// that the second names.
const rankArgument = "as-rank"

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == rankArgument {
		play(os.Args[2])
	}
	// The rig's daemons, and what reads their logs, end with this process.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/gorun-hpc/gorun/internal/rig.(*Host).StartSSHD.func1"))
}

// play prints a line as wantRoll expects it, unless the part has it fail.
func play(part string) {
	if part == "again" {
		if c, err := collective.Init(context.Background()); err != nil || c.Close() != nil {
			panic(err)
		}
	}
	collective.Main(func(ctx context.Context, c *collective.Comm) error {
		switch {
		case part == "fail" && c.Rank() == 1:
			os.Exit(7)
		case part == "die" && c.Rank() == 1:
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		case part == "no-tcp" && hasTCPSocket():
			return fmt.Errorf("a job on one machine has a TCP socket")
		case part == "parent":
			if err := checkChildren(); err != nil {
				return err
			}
		}
		sum, err := collective.AllreduceValue(ctx, c, c.Rank(), collective.Sum)
		if err != nil {
			return err
		}
		if part == "outlive" && c.Rank() != 0 {
			time.Sleep(300 * time.Millisecond) // for rank 0 to exit, and its launcher to see that
			next, previous := c.Rank()%(c.Size()-1)+1, (c.Rank()+c.Size()-3)%(c.Size()-1)+1
			if _, err := c.Sendrecv(ctx, collective.Buffer{}, next, 0, collective.Buffer{}, previous, 0); err != nil {
				return err
			}
		}
		fmt.Printf("%d/%d %d/%d %d\n", c.Rank(), c.Size(), c.LocalRank(), c.LocalSize(), sum)
		return nil
	})
}

// hasTCPSocket passes over the launcher's descriptors, which unlike Go's are not closed on exec.
func hasTCPSocket() bool {
	for fd := range 256 {
		domain, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
		if flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && domain != unix.AF_UNIX && flags&unix.FD_CLOEXEC != 0 {
			return true
		}
	}
	return false
}

func checkChildren() error {
	out, err := exec.Command(os.Args[0], rankArgument, "roll").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "child of a rank") || !strings.Contains(string(out), "GORUN_LAUNCHER=none") {
		return fmt.Errorf("a child was not told why it cannot join: %q", out)
	}
	if out, _ := exec.Command("env", "GORUN_LAUNCHER=none", os.Args[0], rankArgument, "roll").CombinedOutput(); string(out) != "0/1 0/1 0\n" {
		return fmt.Errorf("a child did not run alone: %q", out)
	}
	return nil
}

func rankCommand(t *testing.T, part string) []string {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return []string{self, rankArgument, part}
}

// wantRoll checks the output of a job whose ranks are on the given machines, one letter for each.
func wantRoll(t *testing.T, output, machines string) {
	t.Helper()
	var want []string
	size := len(machines)
	for rank, m := range machines {
		local := strings.Count(machines[:rank], string(m))
		want = append(want, fmt.Sprintf("%d/%d %d/%d %d", rank, size, local, strings.Count(machines, string(m)), size*(size-1)/2))
	}
	got := regexp.MustCompile(`(?m)^\d+/.*$`).FindAllString(output, -1) // launchers print warnings too
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the ranks printed\n%s\nwant %q", output, want)
	}
}

// together runs commands at once, and returns all that they printed, and how many failed.
func together(t *testing.T, commands ...*exec.Cmd) (output string, failed int) {
	t.Helper()
	outputs := make([]strings.Builder, len(commands))
	for i, cmd := range commands {
		cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &outputs[i], &outputs[i], time.Second
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		defer time.AfterFunc(time.Minute, func() {
			t.Errorf("%q hangs", cmd.Args)
			_ = cmd.Process.Kill()
		}).Stop()
	}
	for i, cmd := range commands {
		if cmd.Wait() != nil {
			failed++
		}
		output += outputs[i].String()
	}
	return output, failed
}

func succeed(t *testing.T, commands ...*exec.Cmd) string {
	t.Helper()
	output, failed := together(t, commands...)
	if failed > 0 {
		t.Fatalf("%d of %d commands failed, of which the first is %q:\n%s", failed, len(commands), commands[0].Args, output)
	}
	return output
}

func wantFailure(t *testing.T, mention string, commands ...*exec.Cmd) {
	t.Helper()
	if output, failed := together(t, commands...); failed != len(commands) || !strings.Contains(output, mention) {
		t.Errorf("%d of %d commands failed; want all, and %q in\n%s", failed, len(commands), mention, output)
	}
}

// withEnv gives cmd only the variables that a test sets, and the given ones, in which
// $R stands for rank.
func withEnv(cmd *exec.Cmd, rank int, variables string) *exec.Cmd {
	cmd.Env = append(strings.Fields(strings.ReplaceAll(variables, "$R", fmt.Sprint(rank))), "GORACE=atexit_sleep_ms=0", "PATH="+os.Getenv("PATH"))
	return cmd
}

func TestJoinOnOneMachine(t *testing.T) {
	// Names must differ from those of other runs of this test.
	id := fmt.Sprint(1 + os.Getpid()%65535)
	const outerStep = " SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 SLURM_STEP_NODELIST=n1"
	for name, variables := range map[string]string{
		"by hand":    "GORUN_RANK=$R GORUN_SIZE=2 GORUN_ADDRESS=localhost:" + id + outerStep,
		"torchrun":   "RANK=$R WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 MASTER_ADDR=localhost MASTER_PORT=" + id + " TORCHELASTIC_RUN_ID=none" + outerStep,
		"mpirun":     "OMPI_COMM_WORLD_RANK=$R OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=n" + id + outerStep,
		"srun":       "SLURM_JOB_ID=" + id + " SLURM_STEP_ID=0 SLURM_PROCID=$R SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NODELIST=n1 PMIX_RANK=$R",
		"kubernetes": "JOB_COMPLETION_INDEX=$R GORUN_SIZE=2 GORUN_LOCAL_SIZE=2 GORUN_ADDRESS=job-0.job:" + id,
	} {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			part := map[string]string{"by hand": "parent", "torchrun": "again", "mpirun": "outlive"}[name]
			argv := rankCommand(t, cmp.Or(part, "no-tcp"))
			var ranks []*exec.Cmd
			for rank := range 2 {
				ranks = append(ranks, withEnv(exec.Command(argv[0], argv[1:]...), rank, variables+" HOME="+home))
			}
			wantRoll(t, succeed(t, ranks...), "aa")
		})
	}
}
