package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/internal/rig"
)

// tcpRankVariable makes a process one of two ranks: it holds the rank, the folder in
// which they meet, whether rank 1 stays or leaves, and the interfaces.
const tcpRankVariable = "GORUN_TEST_TCP_RANK"

// meetInFolder is an Exchange between two processes.
func meetInFolder(dir string, rank int) func(context.Context, []byte) ([][]byte, error) {
	round := 0
	return func(ctx context.Context, mine []byte) ([][]byte, error) {
		round++
		name := func(rank int) string { return filepath.Join(dir, fmt.Sprint(round, "-", rank)) }
		if err := errors.Join(os.WriteFile(name(rank)+"~", mine, 0o600), os.Rename(name(rank)+"~", name(rank))); err != nil {
			return nil, err
		}
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if theirs, err := os.ReadFile(name(1 - rank)); err == nil {
				all := [][]byte{theirs, theirs}
				all[rank] = mine
				return all, nil
			}
		}
		return nil, ctx.Err()
	}
}

// playTCPRank has rank 0 dial rank 1, and prints what came of it.
func playTCPRank(t *testing.T, role []string) {
	rank := strings.Index("01", role[0])
	env := tcpEnv{rank: rank, size: 2, exchange: meetInFolder(role[1], rank)}
	meet := func() error { _, err := env.exchange(t.Context(), nil); return err }
	e, err := openTCPEnd(t, env, TCPOptions{Interfaces: role[3:]})
	if err != nil {
		fmt.Println(err)
		return
	}
	if rank == 1 && role[2] == "leaves" {
		err = e.close()
	}
	if err := errors.Join(err, meet()); err != nil {
		t.Fatal(err)
	}
	if rank == 0 {
		start := time.Now()
		e.say(1, "hello")
		e.await("a connection", func() bool { e.Poll(e); return len(e.open)+len(e.heard) > 0 })
		fmt.Println("used", e.proven[e.directory.stacks[1]], "promptly", time.Since(start) < 10*time.Second, e.heard[1])
	}
	if err := meet(); err != nil {
		t.Fatal(err)
	}
}

func TestClusterTCPFindsAnAddress(t *testing.T) {
	if role := os.Getenv(tcpRankVariable); role != "" {
		playTCPRank(t, strings.Fields(role))
		return
	}
	name := t.Name()
	rig.Run(t, 2, func(c *rig.Cluster) {
		self, err := os.Executable()
		if err != nil {
			t.Fatal(err)
		}
		fate := "stays"
		expect := func(interfaces string, wants ...string) {
			t.Helper()
			dir := t.TempDir()
			var outputs [2][]byte
			var ranks sync.WaitGroup
			for rank, h := range c.Hosts {
				cmd := h.Command(self, "-test.run=^"+name+"$", "-test.timeout=90s")
				cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%d %s %s %s", tcpRankVariable, rank, dir, fate, interfaces))
				ranks.Go(func() { outputs[rank], _ = cmd.CombinedOutput() })
			}
			ranks.Wait()
			for _, want := range append(wants, "PASS") {
				if !strings.Contains(string(outputs[0]), want) {
					t.Errorf("with interfaces %q, want %q in\n%s", interfaces, want, outputs)
				}
			}
		}
		for i, h := range c.Hosts {
			h.AddDecoy("docker0", "172.17.0.1/16")
			h.AddDecoy("hole0", fmt.Sprintf("10.88.0.%d/24", i+1))
			// With this entry, packets vanish without a word.
			h.Shell(fmt.Sprintf("ip neigh add 10.88.0.%d lladdr 02:00:00:00:00:01 dev hole0", 2-i))
		}
		expect("", "promptly true []")
		expect("docker0 hole0 10.77.0.0/24", "used 10.77.0.2 promptly true []")
		expect("fd77::/64", "used fd77::2 promptly true []")
		expect("docker0", "died: it cannot be reached over tcp: tried 172.17.0.1:")
		expect("ib0", "interface ib0 matches no address of this machine, which has lo 127.0.0.1/8", "eth0 10.77.0.1/24")

		fate = "leaves"
		expect("docker0 hole0 eth0", "promptly true [closed: ", "tried 10.88.0.2:", "(no answer), 10.77.0.2:", "(connection refused)")

		c.Hosts[0].Shell("ip route add unreachable 10.77.0.2; ip route add unreachable fd77::2")
		expect("eth0", "died: it cannot be reached over tcp: tried 10.77.0.2:", "(no route to host), [fd77::2]:")
	})
}
