package bootstrap

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// firstSpecialStep is where Slurm's numbers for the steps of batch scripts and of
// salloc's shells begin.
const firstSpecialStep = 0xfffffff0

// inSlurmStep reports whether srun started this process. A batch script has a rank
// and a number of tasks too, but is alone.
func inSlurmStep() bool {
	step, err := strconv.ParseUint(os.Getenv("SLURM_STEP_ID"), 10, 32)
	return isSet("SLURM_STEP_NUM_TASKS") && err == nil && step < firstSpecialStep && !inBatchScript()
}

// inBatchScript asks the title of the daemon that started Slurm's task, since a script
// that was submitted from within a step inherits all the variables of that step.
func inBatchScript() bool {
	status, _ := os.ReadFile("/proc/" + os.Getenv("SLURM_TASK_PID") + "/status")
	_, after, _ := strings.Cut(string(status), "\nPPid:\t")
	parent, _, _ := strings.Cut(after, "\n")
	title, _ := os.ReadFile("/proc/" + parent + "/cmdline")
	return strings.HasPrefix(string(title), "slurmstepd: ["+os.Getenv("SLURM_JOB_ID")+".batch]")
}

func slurmStep() string { return os.Getenv("SLURM_JOB_ID") + "." + os.Getenv("SLURM_STEP_ID") }

func describeSlurm(s *summons) (err error) {
	s.name, s.parent = "srun "+slurmStep()+" "+os.Getenv("SLURM_CLUSTER_NAME"), os.Getppid()
	list := os.Getenv("SLURM_STEP_NODELIST")
	if s.host, s.oneMachine, err = firstNode(list); err != nil {
		return errs.Invalidf("SLURM_STEP_NODELIST=%q: %w", list, err)
	}
	if strings.HasPrefix(os.Getenv("SLURM_DISTRIBUTION"), "arbitrary") || isSet("SLURM_HET_SIZE") {
		s.host = "" // the list is sorted, and rank 0 may be on any node
	}
	return nil
}

// firstNode returns the first name in a list such as "rack[1-2]n[01-16,20],gpu7",
// and whether it is the only one.
func firstNode(list string) (name string, only bool, err error) {
	var b strings.Builder
	only = true
	for {
		end := strings.IndexAny(list, "[],")
		if end < 0 {
			end = len(list)
		}
		b.WriteString(list[:end])
		if list = list[end:]; list == "" || list[0] == ',' {
			break
		}
		ranges, rest, closed := strings.Cut(list[1:], "]")
		first, _, _ := strings.Cut(ranges, ",")
		first, _, _ = strings.Cut(first, "-")
		if list[0] != '[' || !closed || first == "" || strings.Trim(ranges, "0123456789,-") != "" {
			return "", false, errors.New("want numbers and ranges between [ and ]")
		}
		b.WriteString(first)
		only, list = only && first == ranges, rest
	}
	if b.Len() == 0 {
		return "", false, errors.New("it does not begin with a node")
	}
	return b.String(), only && list == "", nil
}
