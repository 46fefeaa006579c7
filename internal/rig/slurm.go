package rig

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// slurmConfig takes the folder and the number of hosts. The nodes claim CPUs that
// they need not have, and the controller looks at its queue without delay.
const slurmConfig = `ClusterName=rig
SlurmctldHost=head
AuthInfo=socket=%[1]s/munge.sock
StateSaveLocation=%[1]s/state
SlurmdSpoolDir=%[1]s/spool-%%n
SlurmctldPidFile=%[1]s/ctld.pid
SlurmdPidFile=%[1]s/%%n.pid
SlurmctldLogFile=%[1]s/ctld.log
SlurmdLogFile=%[1]s/%%n.log
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
NodeName=h[1-%[2]d] CPUs=8
PartitionName=all Nodes=ALL Default=YES State=UP
`

// StartSlurm starts a Slurm whose controller is on Head and whose nodes are Hosts.
// It sets SLURM_CONF, and returns when all nodes are idle.
func (c *Cluster) StartSlurm() {
	c.t.Helper()
	Require(c.t, "mungekey", "munged", "slurmctld", "slurmd", "sinfo", "srun", "sbatch", "salloc")
	dir := filepath.Join(c.Dir, "slurm")
	c.Head.Run("mkdir", "-p", filepath.Join(dir, "state"))
	config := filepath.Join(dir, "slurm.conf")
	c.write(config, fmt.Sprintf(slurmConfig, dir, len(c.Hosts)), 0o644)
	// slurmd would look for the version under /sys, though nothing here uses cgroups.
	c.write(filepath.Join(dir, "cgroup.conf"), "CgroupPlugin=cgroup/v1\n", 0o644)
	c.t.Setenv("SLURM_CONF", config)

	c.Head.Run("mungekey", "--create", "--keyfile", dir+"/munge.key")
	// It returns once it listens. --force lets its socket be in a private folder.
	c.Head.Run("munged", "--force", "--socket", dir+"/munge.sock", "--key-file", dir+"/munge.key", "--log-file", dir+"/munge.log",
		"--pid-file", dir+"/munge.pid", "--seed-file", dir+"/munge.seed", "--origin", c.Head.IPv4.String())
	c.startDaemon(c.Head.Command("slurmctld", "-D", "-c"))
	c.awaitNodes(dir, "") // a node that finds no controller waits a second
	for _, h := range c.Hosts {
		c.startDaemon(h.Command("slurmd", "-D"))
	}
	c.awaitNodes(dir, fmt.Sprint(len(c.Hosts), " idle\n"))
}

func (c *Cluster) startDaemon(cmd *exec.Cmd) {
	c.t.Helper()
	if err := cmd.Start(); err != nil {
		c.t.Fatal(err)
	}
}

// awaitNodes waits until the controller listens and its summary of the nodes begins with want.
func (c *Cluster) awaitNodes(dir, want string) {
	c.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if c.Head.Run("ss", "-Hltn", "sport = 6817") == "" {
			continue
		}
		if out, err := exec.Command("sinfo", "--noheader", "--format=%D %T").Output(); err == nil && strings.HasPrefix(string(out), want) {
			return
		}
	}
	c.t.Fatalf("Slurm did not start:\n%s", c.Head.Run("sh", "-c", `tail "$0"/*.log`, dir))
}
