package collective_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/rig"
	"github.com/gorun-hpc/gorun/internal/ucx/ucxtest"
)

// vanishingVariable makes a process a rank, and says what rank 0 does.
const vanishingVariable = "GORUN_TEST_VANISHING"

// playVanishingRank waits for the end of its input. Ranks 1 to 3 then close. Rank 0 has
// had no contact with rank 2, which is the first that it asks after in a wait for AnySource.
func playVanishingRank(ctx context.Context, c *collective.Comm) (err error) {
	fmt.Println("joined")
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	switch scene := os.Getenv(vanishingVariable); {
	case c.Rank() == 4:
		return c.Send(ctx, nothing, 0, 0)
	case c.Rank() != 0:
		return nil
	case scene == "sends":
		if err := c.Send(ctx, nothing, 2, 0); err != nil {
			return err
		}
		return errorOf(c.Recv(ctx, nothing, 0, 0))
	case scene == "sends-and-closes":
		return c.Send(ctx, nothing, 2, 0)
	default:
		if err := peerFailedInTime(ctx, errorOf(c.Recv(ctx, nothing, 1, 0)), "rank 1 has closed"); err != nil {
			return err
		}
		r := c.Irecv(nothing, collective.AnySource, 0)
		if scene == "waits" {
			err = peerFailedInTime(ctx, errorOf(c.Recv(ctx, nothing, 2, 0)), "rank 2")
		}
		fmt.Println("waiting")
		return errors.Join(err, errorOf(r.Wait(ctx)))
	}
}

// A pod's address goes when its rank has ended, and so nothing is left to refuse a connection.
func TestClusterARankThatClosesMayTakeItsAddressAlong(t *testing.T) {
	if os.Getenv(vanishingVariable) != "" {
		collective.Main(withinSeconds(playVanishingRank))
	}
	rig.Run(t, 5, func(c *rig.Cluster) {
		// Rank 0 then looks for an address for 0.3 s, and not for 3.
		c.Hosts[0].Shell("echo 100 | tee /proc/sys/net/ipv[46]/neigh/eth0/retrans_time_ms")
		for scene, want := range map[string]string{
			"waits": "", "closes": "", "sends": "rank 2 is lost", "sends-and-closes": "messages to rank 2 were lost",
		} {
			said, err := stageVanishing(t, c, "tcp", scene)
			if (err == nil) != (want == "") || !strings.Contains(said, want) {
				t.Errorf("rank 0 %s: it ended with %v, want %q in\n%s", scene, err, want, said)
			}
		}
		// With rank 2's hardware address known for good, packets to it vanish without a word.
		c.Hosts[0].Shell("ip neigh replace 10.77.0.3 lladdr 02:77:00:00:00:03 dev eth0")
		ucxtest.Require(t)
		if said, err := stageVanishing(t, c, "ucx", "closes"); err != nil {
			t.Errorf("over UCX, rank 0 ended with %v\n%s", err, said)
		}
	})
}

// stageVanishing returns rank 0's complaints, and how it ended.
func stageVanishing(t *testing.T, c *rig.Cluster, network, scene string) (string, error) {
	check := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	type rank struct {
		*exec.Cmd
		in   io.Closer
		out  *bufio.Scanner
		said strings.Builder
	}
	self, err := os.Executable()
	all := make([]rank, len(c.Hosts))
	for i, h := range c.Hosts {
		r := &all[i]
		r.Cmd = h.Command(self, "-test.run=^"+t.Name()+"$")
		r.Env = append(os.Environ(), vanishingVariable+"="+scene, fmt.Sprint("GORUN_RANK=", i), "GORUN_SIZE=5",
			"GORUN_ADDRESS=h1:7700", "GORUN_SECRET=known to this test alone", "GORUN_NETWORK="+network, "GORUN_INTERFACE=10.77.0.0/24")
		in, inErr := r.StdinPipe()
		out, outErr := r.StdoutPipe()
		check(err, inErr, outErr)
		r.in, r.out, r.Stderr = in, bufio.NewScanner(out), &r.said
		check(r.Start())
	}
	for i := range all {
		if !all[i].out.Scan() {
			t.Fatalf("rank %d did not join: %v\n%s", i, all[i].Wait(), &all[i].said)
		}
	}
	for i := 3; i > 0; i-- {
		check(all[i].in.Close(), all[i].Wait())
		time.Sleep(50 * time.Millisecond) // for its watcher to tell the next
	}
	c.Head.Run("ip", "link", "set", c.Hosts[2].Name, "nomaster")
	defer c.Head.Run("ip", "link", "set", c.Hosts[2].Name, "master", "eth0")
	defer c.Hosts[0].Run("ip", "neigh", "flush", "all")
	c.Hosts[0].Run("ip", "neigh", "flush", "all")

	check(all[0].in.Close())
	all[0].out.Scan()
	check(all[4].in.Close())
	_ = all[4].Wait() // it fails if rank 0 has gone
	err = all[0].Wait()
	return all[0].said.String(), err
}
