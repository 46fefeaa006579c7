package bootstrap

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// onlyEnv leaves the process with no variables but the given ones.
func onlyEnv(t *testing.T, assignments string) {
	for _, assignment := range os.Environ() {
		if variable, _, _ := strings.Cut(assignment, "="); variable != "" && variable != "TMPDIR" {
			t.Setenv(variable, "")
		}
	}
	setEnv(t, strings.Fields(assignments)...)
}

const (
	batchEnv = "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8 "
	stepEnv  = batchEnv + "SLURM_STEP_ID=2 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=3 SLURM_STEP_NODELIST=n[08-10] "
	pmi2Env  = "PMI_FD=9 PMI_RANK=1 PMI_SIZE=3 PMI_JOBID=7.2 "
	hydraEnv = "PMI_FD=9 PMI_RANK=4 PMI_SIZE=6 MPI_LOCALNRANKS=2 "
	ompiEnv  = "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=6 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=a@1 PMIX_RANK=5 "
	torchEnv = "RANK=7 WORLD_SIZE=8 LOCAL_WORLD_SIZE=4 MASTER_ADDR=m MASTER_PORT=29500 "
	handEnv  = "GORUN_RANK=1 GORUN_SIZE=2 "
)

func TestTheInnermostLauncherCounts(t *testing.T) {
	for variables, want := range map[string]string{
		"":                                    "none",
		batchEnv + "GORUN_ADDRESS=n1":         "none",
		stepEnv + "SLURM_STEP_ID=4294967290":  "none", // salloc's shell
		stepEnv + "GORUN_LAUNCHER=None":       "none",
		stepEnv + "GORUN_SOCKET=10:1":         "gorun",
		stepEnv:                               "slurm 1/3 n08:0",
		stepEnv + "PMIX_RANK=1":               "slurm 1/3 n08:0",
		stepEnv + "GORUN_ADDRESS=fd00::1":     "slurm 1/3 fd00::1:0",
		stepEnv + "SLURM_STEP_NODELIST=n1":    "slurm 1/3 local",
		stepEnv + pmi2Env:                     "pmi 1/3 :0",
		stepEnv + pmi2Env + "PMI_JOBID=7.0":   "slurm 1/3 n08:0",
		stepEnv + "PMI_JOBID=7.0 " + hydraEnv: "pmi 4/6 :0",
		hydraEnv + "MPI_LOCALNRANKS=6":        "pmi 4/6 local",
		stepEnv + pmi2Env + ompiEnv:           "openmpi 5/6 :0",

		stepEnv + "SLURM_DISTRIBUTION=arbitrary":                "slurm 1/3 :0",
		stepEnv + ompiEnv + "GORUN_LAUNCHER=slurm":              "slurm 1/3 n08:0",
		ompiEnv + torchEnv + "TORCHELASTIC_RUN_ID=none":         "torchrun 7/8 m:0",
		torchEnv + "JOB_COMPLETION_INDEX=1":                     "torchrun 7/8 m:0",
		torchEnv + stepEnv:                                      "slurm 1/3 n08:0",
		"JOB_COMPLETION_INDEX=2 GORUN_SIZE=4 GORUN_ADDRESS=a:1": "kubernetes 2/4 a:1",
		stepEnv + handEnv + "GORUN_ADDRESS=[fd00::1]:80":        "manual 1/2 fd00::1:80",
		handEnv + "GORUN_ADDRESS=127.0.0.1:80":                  "manual 1/2 local",
	} {
		onlyEnv(t, variables)
		l, err := findLauncher()
		got := l.name
		if err == nil && l.describe != nil {
			var s summons
			s, err = l.summon()
			if got += fmt.Sprintf(" %d/%d ", s.rank, s.size); s.oneMachine {
				got += "local"
			} else {
				got += fmt.Sprintf("%s:%d", s.host, s.port)
			}
		}
		if err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", variables, got, err, want)
		}
	}
}

func TestJobsHaveDifferentNames(t *testing.T) {
	var names []string
	for _, variables := range []string{
		stepEnv, stepEnv + "SLURM_STEP_ID=3", stepEnv + "SLURM_JOB_ID=8", ompiEnv, ompiEnv + "PMIX_NAMESPACE=b@1",
		torchEnv, torchEnv + "MASTER_PORT=1", torchEnv + "TORCHELASTIC_RUN_ID=x", handEnv + "GORUN_ADDRESS=a:1", handEnv + "GORUN_ADDRESS=a:2",
	} {
		onlyEnv(t, variables)
		name := must(must(findLauncher()).summon()).name
		if slices.Contains(names, name) {
			t.Errorf("%s: another job is named %q too", variables, name)
		}
		names = append(names, name)
	}
}

func TestLauncherThatCannotBeJoinedIsAnError(t *testing.T) {
	open := filepath.Join(t.TempDir(), "secret")
	if err := errors.Join(os.WriteFile(open, []byte(strings.Repeat("x", 32)), 0o600), os.Chmod(open, 0o644)); err != nil {
		t.Fatal(err)
	}
	const local = handEnv + "GORUN_ADDRESS=localhost:1 GORUN_JOIN_TIMEOUT=1ms "
	for _, test := range [][2]string{
		{"JOB_COMPLETION_INDEX=1", "GORUN_SIZE"},
		{"JOB_COMPLETION_INDEX=1 GORUN_SIZE=2", "GORUN_ADDRESS"},
		{"JOB_COMPLETION_INDEX=2 GORUN_SIZE=2", "from 0 to 1"},
		{"GORUN_SIZE=2", "set GORUN_RANK"},
		{"PMIX_RANK=0", "set GORUN_RANK"},
		{"PMI_RANK=0 PMI_SIZE=2", "set GORUN_RANK"},
		{stepEnv + "PMI_PORT=h:1 MPI_LOCALNRANKS=1", "PMI_PORT"},
		{hydraEnv + "PMI_FD=-1", "child of a rank"},
		{hydraEnv + "PMI_FD=0", "not the launcher's socket"},
		{ompiEnv + "PMIX_NAMESPACE=", "PMIX_NAMESPACE"},
		{torchEnv + "MASTER_ADDR=", "MASTER_ADDR"},
		{stepEnv + "SLURM_STEP_NODELIST=n[1", "SLURM_STEP_NODELIST"},
		{"GORUN_LAUNCHER=pbs", "want one of gorun, kubernetes, manual, none, openmpi, pmi, slurm, torchrun"},
		{"GORUN_LAUNCHER=slurm", "SLURM_STEP_NUM_TASKS"},
		{handEnv + "GORUN_SIZE=65537", "to 65536"},
		{handEnv + "GORUN_ADDRESS=host", "HOST:PORT"},
		{handEnv + "GORUN_ADDRESS=host:65536", "HOST:PORT"},
		{handEnv + "GORUN_ADDRESS=:1", "HOST:PORT"},
		{local + "GORUN_JOIN_TIMEOUT=60", "such as 30s"},
		{local + "GORUN_SECRET=hunter2", "at least 16"},
		{local + "GORUN_SECRET_FILE=" + open, "chmod 600"},
	} {
		onlyEnv(t, test[0])
		wantInvalidJoin(t, test[1])
	}
	onlyEnv(t, local)
	if _, err := Join(); err == nil || !strings.Contains(err.Error(), "set GORUN_SECRET_FILE") {
		t.Errorf("without a home: %v", err)
	}
	onlyEnv(t, stepEnv+"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1")
	if size := must(Join()).Size(); size != 1 {
		t.Errorf("a step of one task, which needs no secret, has %d ranks", size)
	}
}

func TestRanksMakeOneSecret(t *testing.T) {
	home := t.TempDir()
	onlyEnv(t, "HOME="+home)
	secrets := make([]userSecret, 8)
	var ranks sync.WaitGroup
	for i := range secrets {
		ranks.Go(func() { secrets[i] = must(loadSecret()) })
	}
	ranks.Wait()
	path := secrets[0].source
	onlyEnv(t, "GORUN_SECRET="+string(must(os.ReadFile(path))))
	for i, s := range append(secrets, must(loadSecret())) {
		if s.MAC() != secrets[0].MAC() {
			t.Errorf("secret %d differs", i)
		}
	}
	if files, mode := must(os.ReadDir(filepath.Dir(path))), must(os.Stat(path)).Mode(); len(files) != 1 || mode != 0o600 {
		t.Errorf("the folder has %v, and the secret mode %v", files, mode)
	}
}

func TestFirstNode(t *testing.T) {
	for list, want := range map[string]string{
		"n1": "n1 true", "n[7]": "n7 true", "n1,n2": "n1 false", "n[008-010]": "n008 false", "n[3,5-6],m1": "n3 false",
		"r[1-2]n[04-16].ib": "r1n04.ib false", "a-b[2]-c": "a-b2-c true",
		"": "", ",a": "", "n[": "", "n]1]": "", "n[]": "", "n[-1]": "", "n[a]": "", "n[[1]]": "",
	} {
		name, only, err := firstNode(list)
		if (err != nil) != (want == "") || err == nil && fmt.Sprint(name, " ", only) != want {
			t.Errorf("%q: got %q, %t, %v; want %q", list, name, only, err, want)
		}
	}
}

func FuzzFirstNode(f *testing.F) {
	f.Add("r[1-2]n[04-16,20],gpu7")
	f.Add("n[[")
	f.Fuzz(func(t *testing.T, list string) {
		name, _, err := firstNode(list)
		if err != nil {
			return
		}
		if again, only, err := firstNode(name); again != name || !only || err != nil {
			t.Errorf("%q begins with %q, which is no plain name", list, name)
		}
		if longer, only, _ := firstNode(list + ",z"); longer != name || only {
			t.Errorf("%q begins with %q, but with %q once a node is added", list, name, longer)
		}
	})
}

func TestWelcomeHoldsAnyPlacement(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, test := range []struct {
		machine  func(rank int) int
		maxBytes int
	}{
		{func(int) int { return 0 }, 8},
		{func(rank int) int { return rank }, 12},
		{func(rank int) int { return rank / 64 }, 4200},
		{func(rank int) int { return rank % 1024 }, 400},
		{func(int) int { return random.IntN(MaxJobRanks) }, maxWelcomeBytes},
	} {
		machines := make([]int, MaxJobRanks)
		for rank := range machines {
			machines[rank] = test.machine(rank)
		}
		f := welcomeFrame(300, appendMachines(nil, machines))
		if rank, got, err := f.welcome(); err != nil || rank != 300 || !slices.Equal(got, machines) || len(f.body) > test.maxBytes {
			t.Errorf("%v...: %d bytes gave rank %d, %v", machines[:3], len(f.body), rank, err)
		}
	}
}

func FuzzFrame(f *testing.F) {
	f.Add("\x02\x02\x03\x00\x00\x00\x01\x02\x04")
	f.Add("\x02\x02\x06\x00\x00\x00\x00\x00\xff\xff\xff\x7f")
	f.Add("\x02\x02\xff\xff\xff\xff")
	f.Fuzz(func(t *testing.T, wire string) {
		got, err := readFrame(strings.NewReader(wire), 64)
		if err != nil {
			return
		}
		var again strings.Builder
		if err := got.writeTo(&again); err != nil || !strings.HasPrefix(wire, again.String()) {
			t.Errorf("%q is written back as %q", wire, &again)
		}
		rank, machines, err := got.welcome()
		if err == nil && (rank >= len(machines) || len(machines) > MaxJobRanks || slices.Min(machines) < 0) {
			t.Errorf("rank %d is welcomed to %v", rank, machines)
		}
	})
}
