package bootstrap

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// A launcher is a way in which a process may have been started.
type launcher struct {
	name       string      // as a value of GORUN_LAUNCHER
	present    func() bool // whether it has left its variables
	rank, size string      // the variables that hold these
	// describe fills in the rest of the summons of a rank that is not alone.
	describe func(*summons) error
}

// A summons is what a launcher's variables say about a rank and its job.
type summons struct {
	rank, size int
	// name differs between jobs that might meet, and is the same for all ranks of one.
	name   string
	parent int  // for Job.Launcher
	pmi    bool // the launcher serves PMI, which has the name

	// The first of these that is set says where rank 0 is. Without any, it tells the
	// others through PMI, or else through a file.
	oneMachine bool
	host       string
	port       uint16 // of host; if 0, it follows from name
}

// The values of GORUN_LAUNCHER that are not in launchers.
const (
	underGorun = "gorun"
	underNone  = "none"
)

// launchers has those that may run inside others first, since a process inherits
// the variables of all. gorun comes before them.
var launchers = []launcher{
	{"manual", anySet(envRank), envRank, envSize, describeManual},
	{"torchrun", anySet("TORCHELASTIC_RUN_ID"), "RANK", "WORLD_SIZE", describeTorchrun},
	{"openmpi", anySet("OMPI_COMM_WORLD_RANK"), "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", describeOpenMPI},
	{"pmi", underPMI, "PMI_RANK", "PMI_SIZE", describePMI},
	{"slurm", inSlurmStep, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", describeSlurm},
	// Other programs, such as Kubeflow's operators, start ranks as torchrun does.
	{"torchrun", func() bool { return isSet("RANK") && isSet("WORLD_SIZE") }, "RANK", "WORLD_SIZE", describeTorchrun},
	{"kubernetes", anySet("JOB_COMPLETION_INDEX"), "JOB_COMPLETION_INDEX", envSize, describeManual},
}

// strays are variables which, if no launcher accounts for them, show that this
// process is one of several all the same.
var strays = []string{envSize, "PMI_PORT", "PMI_RANK", "PMIX_RANK"}

const howToRunAlone = "set " + envLauncher + "=" + underNone + " to run this process alone"

func anySet(variables ...string) func() bool {
	return func() bool { return slices.ContainsFunc(variables, isSet) }
}

// findLauncher returns what started this process. gorun, and no launcher at all,
// have only a name.
func findLauncher() (launcher, error) {
	if name := strings.ToLower(strings.TrimSpace(os.Getenv(envLauncher))); name != "" {
		return launcherNamed(name)
	}
	if isSet(envSocket) {
		return launcher{name: underGorun}, nil
	}
	if i := slices.IndexFunc(launchers, func(l launcher) bool { return l.present() }); i >= 0 && !hydraByPort() {
		return launchers[i], nil
	}
	if i := slices.IndexFunc(strays, isSet); i >= 0 {
		return launcher{}, errs.Invalidf("%s=%q is set, but not by a launcher that gorun can join: set %s, %s and %s, or %s",
			strays[i], os.Getenv(strays[i]), envRank, envSize, envAddress, howToRunAlone)
	}
	return launcher{name: underNone}, nil
}

func launcherNamed(name string) (launcher, error) {
	all := append([]launcher{{name: underGorun}, {name: underNone}}, launchers...)
	var names []string
	for _, l := range all {
		if l.name == name {
			return l, nil
		}
		names = append(names, l.name)
	}
	slices.Sort(names)
	return launcher{}, errs.Invalidf("%s=%q: want one of %s", envLauncher, name, strings.Join(slices.Compact(names), ", "))
}

// summon reads l's variables.
func (l launcher) summon() (s summons, err error) {
	if s.size, err = intFromEnv(l.size, 1, MaxJobRanks); err == nil {
		s.rank, err = intFromEnv(l.rank, 0, s.size-1)
	}
	if err != nil {
		return s, fmt.Errorf("%w (or %s)", err, howToRunAlone)
	}
	if s.size == 1 {
		return s, nil
	}
	if err := l.describe(&s); err != nil {
		return s, err
	}
	if isSet(envAddress) {
		s.host, s.port, err = addressFromEnv()
	}
	return s, err
}

// addressFromEnv parses HOST or HOST:PORT, where HOST may be an IPv6 address.
func addressFromEnv() (host string, port uint16, err error) {
	text := strings.TrimSpace(os.Getenv(envAddress))
	if _, err := netip.ParseAddr(text); err == nil || text != "" && !strings.ContainsAny(text, ":[] ") {
		return text, 0, nil
	}
	host, digits, _ := net.SplitHostPort(text)
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || number == 0 || host == "" {
		return "", 0, errs.Invalidf("%s=%q: want HOST:PORT, the host of rank 0 and a port that is free there", envAddress, text)
	}
	return host, uint16(number), nil
}

// holds reports whether variable is the number n.
func holds(variable string, n int) bool { return os.Getenv(variable) == strconv.Itoa(n) }

// values joins those of some variables.
func values(variables ...string) string {
	texts := make([]string, len(variables))
	for i, variable := range variables {
		texts[i] = os.Getenv(variable)
	}
	return strings.Join(texts, " ")
}

func describeManual(s *summons) error {
	host, port, err := addressFromEnv()
	if err != nil {
		return err
	}
	if port == 0 {
		return errs.Invalidf("%s=%q: want HOST:PORT, since only the port tells this job from others", envAddress, host)
	}
	// The host is no part of the name, since ranks may know it by different ones.
	s.name = fmt.Sprint("port ", port)
	addr, _ := netip.ParseAddr(host)
	s.oneMachine = host == "localhost" || addr.IsLoopback() || holds(envLocalSize, s.size)
	return nil
}

// describeTorchrun leaves MASTER_PORT to torchrun's own store. TORCHELASTIC_RESTART_COUNT
// is no part of the name, since each machine keeps its own count.
func describeTorchrun(s *summons) error {
	s.name, s.parent = "torchrun "+values("TORCHELASTIC_RUN_ID", "MASTER_PORT"), os.Getppid()
	s.oneMachine, s.host = holds("LOCAL_WORLD_SIZE", s.size), os.Getenv("MASTER_ADDR")
	if !isSet("MASTER_PORT") || cmp.Or(s.host, os.Getenv(envAddress)) == "" {
		return errs.Invalidf("RANK and WORLD_SIZE are set, so MASTER_ADDR and MASTER_PORT must be too, as torchrun sets them (or %s)", howToRunAlone)
	}
	return nil
}

func describeOpenMPI(s *summons) error {
	// Before version 5 the namespace is a short hash, and mpirun's address is set too.
	s.name, s.parent = "mpirun "+values("PMIX_NAMESPACE", "OMPI_MCA_orte_hnp_uri"), os.Getppid()
	s.oneMachine = holds("OMPI_COMM_WORLD_LOCAL_SIZE", s.size)
	if !isSet("PMIX_NAMESPACE") && !isSet("OMPI_MCA_orte_hnp_uri") {
		return errs.Invalidf("PMIX_NAMESPACE is not set, so this mpirun has no name for the job: set %s, %s and %s", envRank, envSize, envAddress)
	}
	return nil
}

// underHydra reports whether MPICH's mpiexec started this process.
func underHydra() bool { return isSet("MPI_LOCALNRANKS") }

// hydraByPort reports mpiexec -pmi-port, which gives no rank, and which must not be
// taken for the launcher that it runs inside.
func hydraByPort() bool { return underHydra() && isSet("PMI_PORT") && !isSet(envRank) }

// underPMI passes over the variables of an earlier Slurm step, from whose shell this one was started.
func underPMI() bool {
	return isSet(envPMISocket) && (underHydra() || !isSet("PMI_JOBID") || os.Getenv("PMI_JOBID") == slurmStep())
}

func describePMI(s *summons) error {
	s.pmi, s.parent = true, os.Getppid()
	if underHydra() {
		s.oneMachine = holds("MPI_LOCALNRANKS", s.size)
	} else if isSet("PMI_JOBID") {
		_, s.oneMachine, _ = firstNode(os.Getenv("SLURM_STEP_NODELIST")) // PMI finds rank 0 whatever the list
	}
	return nil
}
