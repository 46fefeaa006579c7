package bootstrap_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/internal/rig"
)

// A site runs launchers on a cluster's head, as a user with a new home.
type site struct {
	*rig.Cluster
	t    *testing.T
	home string
}

// command splits line at blanks, and adds args as they are.
func (s site) command(line string, args ...string) *exec.Cmd {
	words := append(strings.Fields(line), args...)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Env = append(os.Environ(), "HOME="+s.home, "GORUN_JOIN_TIMEOUT=30s", "GORACE=atexit_sleep_ms=0")
	return cmd
}

func (s site) job(launcher, part string) *exec.Cmd {
	return s.command(launcher, rankCommand(s.t, part)...)
}

func (s site) compareExamples(t *testing.T, launcher string) {
	t.Helper()
	used := rig.CompareExamples(t, 8, func(program string, args ...string) *exec.Cmd {
		return s.command(launcher+" "+program, args...)
	})
	if !slices.Equal(used, []string{"shm", "tcp"}) {
		t.Errorf("the halos went by %q", used)
	}
}

// withoutRank returns a wrapper under which the rank for which test holds exits
// before it joins.
func withoutRank(test string) []string {
	return []string{"sh", "-c", "[ " + test + ` ] || GORUN_JOIN_TIMEOUT=500ms exec "$@"`, "wrapper"}
}

// checkLauncher takes the commands that start 2 ranks on each of 4 hosts, and 3 on one.
func (s site) checkLauncher(t *testing.T, across, together string) {
	t.Run("examples", func(t *testing.T) { s.compareExamples(t, across) })
	t.Run("rank 0 exits first", func(t *testing.T) { wantRoll(t, succeed(t, s.job(across, "outlive")), "aabbccdd") })
	t.Run("one machine", func(t *testing.T) { wantRoll(t, succeed(t, s.job(together, "no-tcp")), "aaa") })
	t.Run("children", func(t *testing.T) { wantRoll(t, succeed(t, s.job(together, "parent")), "aaa") })
	t.Run("a rank fails", func(t *testing.T) { wantFailure(t, "", s.job(across, "fail")) })
}

func peerCommand(t *testing.T, variable, program string) string {
	rig.Require(t)
	if os.Getenv(variable) == "" {
		t.Fatalf("set %s to the prefix that has bin/%s", variable, program)
	}
	return filepath.Join(os.Getenv(variable), "bin", program)
}

func mpiexec(t *testing.T) string { return peerCommand(t, "GORUN_TEST_MPICH", "mpiexec") }

func mpirun(t *testing.T) string {
	return peerCommand(t, "GORUN_TEST_OPENMPI", "mpirun") + " --allow-run-as-root --bind-to none"
}

// awaitRoll returns the lines of a file once there are enough.
func awaitRoll(t *testing.T, path string, lines int) string {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if out, _ := os.ReadFile(path); strings.Count(string(out), "\n") >= lines || time.Now().After(deadline) {
			return string(out)
		}
	}
}

func TestClusterSlurm(t *testing.T) {
	rig.Run(t, 4, func(c *rig.Cluster) {
		c.StartSlurm()
		s := site{c, t, t.TempDir()}
		const srun = "srun --quiet"
		t.Run("plain", func(t *testing.T) { s.checkLauncher(t, srun+" -N4 --ntasks-per-node=2", srun+" -N1 -n3") })
		t.Run("pmi2", func(t *testing.T) {
			s.checkLauncher(t, srun+" --mpi=pmi2 -N4 --ntasks-per-node=2", srun+" --mpi=pmi2 -N1 -n3")
		})
		t.Run("two jobs at once", func(t *testing.T) {
			const both = srun + " -w h[1-2] -n4 --ntasks-per-node=2 -m cyclic"
			first, second := s.job(both, "again"), s.job(both, "roll")
			lines := slices.Sorted(strings.Lines(succeed(t, first, second)))
			if wantRoll(t, strings.Join(slices.Compact(slices.Clone(lines)), ""), "abab"); len(lines) != 8 {
				t.Errorf("the two printed %q", lines)
			}
		})
		t.Run("rank 0 on the last node", func(t *testing.T) {
			wantRoll(t, succeed(t, s.job(srun+" -n3 -m arbitrary -w h3,h1,h3", "roll")), "aba")
			wantRoll(t, succeed(t, s.job(srun+" -n1 -w h3 : -n2 -w h2", "roll")), "abb")
		})
		t.Run("a rank never comes", func(t *testing.T) {
			wantFailure(t, "rank 2 never came", s.command(srun+" -N2 -n4", append(withoutRank("$SLURM_PROCID = 2"), rankCommand(t, "roll")...)...))
		})
		t.Run("the script", func(t *testing.T) {
			out := filepath.Join(c.Dir, "script.out")
			succeed(t, s.job("sbatch -o "+out+" ../../deploy/job.sbatch", "roll"))
			wantRoll(t, awaitRoll(t, out, 8), "aabbccdd")
		})
		t.Run("a program in a script that a step submitted", func(t *testing.T) {
			out := filepath.Join(c.Dir, "direct.out")
			submit := fmt.Sprintf(`[ $SLURM_PROCID = 1 ] || sbatch -n2 -o %s --wrap "$*"`, out)
			succeed(t, s.command(srun+" -n2", append([]string{"sh", "-c", submit, "step"}, rankCommand(t, "roll")...)...))
			wantRoll(t, awaitRoll(t, out, 1), "a")
		})
		const salloc = "salloc --quiet -N2 --ntasks-per-node=2 "
		for name, inner := range map[string]struct{ launcher, machines string }{
			"gorun":   {srun + " -N1 -n1 " + rig.Build(t, "cmd/gorun") + " -n 3", "aaa"},
			"mpiexec": {mpiexec(t), "aabb"},
			"mpirun":  {mpirun(t), "aabb"},
		} {
			t.Run(name+" in an allocation", func(t *testing.T) {
				wantRoll(t, succeed(t, s.job(salloc+inner.launcher, "roll")), inner.machines)
			})
		}
	})
}

func TestClusterMPILaunchers(t *testing.T) {
	rig.Run(t, 4, func(c *rig.Cluster) {
		s := site{c, t, c.StartSSH()}
		for _, h := range c.Hosts {
			h.AddDecoy("docker0", "172.17.0.1/16")
		}
		const hosts = "h1:2,h2:2,h3:2,h4:2 -n 8"
		t.Run("mpiexec", func(t *testing.T) {
			across := mpiexec(t) + " -hosts " + hosts
			s.checkLauncher(t, across, mpiexec(t)+" -n 3")
			wantFailure(t, "", s.job(across, "die"))
			wantFailure(t, "not every rank came",
				s.command(mpiexec(t)+" -hosts h1,h2", append(withoutRank("$PMI_RANK = 1"), rankCommand(t, "roll")...)...))
			wantFailure(t, "PMI_PORT", s.job(mpiexec(t)+" -pmi-port -n 2", "roll"))
		})
		t.Run("mpirun", func(t *testing.T) {
			// mpirun's own daemons need to be told of the decoy.
			mpirun := mpirun(t) + " --prtemca prte_if_include eth0"
			s.checkLauncher(t, mpirun+" --host "+hosts, mpirun+" --oversubscribe -n 3")
			if left, _ := filepath.Glob(filepath.Join(s.home, ".gorun", "*")); len(left) != 1 {
				t.Errorf("the home has %q, want only the secret", left)
			}
		})
	})
}

// manifestVariables returns those that the Job's manifest gives a value.
func manifestVariables(t *testing.T) (variables string) {
	manifest, err := os.ReadFile("../../deploy/job.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(`- name: (GORUN_\w+).*\n +(?:value: "(.*)"|(valueFrom):)`).FindAllStringSubmatch(string(manifest), -1) {
		variables += " " + match[1] + "=" + match[2] + strings.Repeat(match[3], 3) // the last stands for the Secret
	}
	return variables
}

func TestClusterEnvironments(t *testing.T) {
	rig.Run(t, 4, func(c *rig.Cluster) {
		home := " HOME=" + t.TempDir()
		// start makes a rank on each host that machines names, from a for the first.
		start := func(machines, variables string) (ranks []*exec.Cmd) {
			argv := rankCommand(t, "roll")
			for rank, m := range machines {
				ranks = append(ranks, withEnv(c.Hosts[m-'a'].Command(argv[0], argv[1:]...), rank, variables))
			}
			return ranks
		}
		// ownHostsFile gives h its own /etc/hosts, and returns a function that adds to it.
		ownHostsFile := func(h *rig.Host) func(line string) {
			file := filepath.Join(c.Dir, h.Name+".hosts")
			h.Shell(fmt.Sprintf("cp /etc/hosts %[1]s; mount --bind %[1]s /etc/hosts", file))
			return func(line string) { h.Shell(fmt.Sprintf("echo %s >>%s", line, file)) }
		}
		var addName []func(string)
		for _, h := range c.Hosts {
			addName = append(addName, ownHostsFile(h))
		}

		t.Run("torchrun", func(t *testing.T) {
			addName[0]("127.0.1.1 master") // as Debian has it
			addName[1]("10.77.0.1 master")
			const torchrun = "RANK=$R WORLD_SIZE=4 LOCAL_WORLD_SIZE=2 MASTER_ADDR=master MASTER_PORT=29500 TORCHELASTIC_RUN_ID=none TORCHELASTIC_RESTART_COUNT=$R"
			// Another job's rank 0 stands in for torchrun's store.
			store := start("a", "GORUN_RANK=0 GORUN_SIZE=2 GORUN_ADDRESS=h1:29500"+home)[0]
			if err := store.Start(); err != nil {
				t.Fatal(err)
			}
			defer func() { _, _ = store.Process.Kill(), store.Wait() }()
			c.Hosts[0].Shell(`timeout 20 sh -c 'until ss -Hltn sport = 29500 | grep -q .; do sleep 0.01; done'`)
			wantRoll(t, succeed(t, start("aabb", torchrun+home)...), "aabb")
		})
		t.Run("the manifest", func(t *testing.T) {
			// The name of rank 0 resolves only when it has waited for a while. Go's own
			// resolver would read the file again only after 5 s.
			named := time.AfterFunc(500*time.Millisecond, func() {
				for _, add := range addName {
					add("10.77.0.1 heat-0.heat")
				}
			})
			defer named.Stop()
			wantRoll(t, succeed(t, start("abcd", "GODEBUG=netdns=cgo JOB_COMPLETION_INDEX=$R"+manifestVariables(t))...), "abcd")
		})
		const byHand = "GORUN_RANK=$R GORUN_SIZE=3 "
		t.Run("by hand, encrypted, over IPv6", func(t *testing.T) {
			wantRoll(t, succeed(t, start("bab", byHand+"GORUN_ADDRESS=[fd77::2]:7000 GORUN_ENCRYPT=1 GORUN_INTERFACE=fd77::/64"+home)...), "aba")
		})
		t.Run("homes that are not shared", func(t *testing.T) {
			homes := " HOME=" + t.TempDir() + "/$R"
			wantFailure(t, "rank 0 has another secret", start("abc", byHand+"GORUN_ADDRESS=h1:7000 GORUN_JOIN_TIMEOUT=2s"+homes)...)
			const mpirun = "OMPI_COMM_WORLD_RANK=$R OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=n GORUN_SECRET=0123456789abcdef"
			wantFailure(t, "set GORUN_ADDRESS", start("ab", mpirun+homes+" GORUN_JOIN_TIMEOUT=100ms")...)
			wantRoll(t, succeed(t, start("ab", mpirun+homes+" GORUN_ADDRESS=h1")...), "ab")
		})
	})
}
