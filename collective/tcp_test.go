package collective_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/config"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/internal/reexec"
	"github.com/gorun-hpc/gorun/internal/setup"
)

func overTCP(machines int) collective.Option {
	return func(s *setup.Setup) { s.PretendMachines, s.Network = machines, config.TCP }
}

// ownTCPAddresses returns the local addresses of this process's TCP sockets, as the kernel writes them.
func ownTCPAddresses() (addrs []string, _ error) {
	links, err := filepath.Glob("/proc/self/fd/*")
	for i := range links {
		links[i], _ = os.Readlink(links[i]) // that of the folder itself has gone
	}
	v4, readErr := os.ReadFile("/proc/self/net/tcp")
	v6, _ := os.ReadFile("/proc/self/net/tcp6") // there may be no IPv6
	for line := range strings.Lines(string(v4) + string(v6)) {
		if fields := strings.Fields(line); slices.Contains(links, "socket:["+fields[9]+"]") {
			addr, _, _ := strings.Cut(fields[1], ":")
			addrs = append(addrs, addr)
		}
	}
	slices.Sort(addrs)
	return slices.Compact(addrs), errors.Join(err, readErr)
}

func TestOneMachineOpensNoTCPPortAndPretendedOnesKeepToLoopback(t *testing.T) {
	for i, want := range [][]string{nil, {"0100007F"}} {
		ranks(2, overTCP(i+1)).Processes(t, func(ctx context.Context, c *collective.Comm) error {
			barrierErr := c.Barrier(ctx)
			addrs, err := ownTCPAddresses()
			return errors.Join(barrierErr, err, equal("the addresses of sockets", addrs, want), c.Barrier(ctx))
		})
	}
}

func TestTCPCarriesStagedDeviceMemory(t *testing.T) {
	ranks(2, overTCP(2)).Simulated(t, func(ctx context.Context, c *collective.Comm) error {
		for _, pair := range [][2]ranktest.Memory{{ranktest.Device, ranktest.Device}, {ranktest.Heap, ranktest.Device}, {ranktest.Device, ranktest.Heap}} {
			if err := ranktest.Ring(ctx, c, pair[0], pair[1], elem.TypeUint8, 3<<20+5); err != nil {
				return err
			}
		}
		return nil
	})
}

// The sender's frames overflow the kernel's buffers, and it closes before the receiver has made a call.
func TestCloseOverTCPDoesNotWaitForThePeersProgram(t *testing.T) {
	const messages, size = 150, 60_000
	closed := make(chan struct{})
	ranks(2, overTCP(2)).Goroutines(t, func(ctx context.Context, c *collective.Comm) (err error) {
		b := make([]byte, size)
		if c.Rank() == 0 {
			defer close(closed)
			for i := 0; i < messages && err == nil; i++ {
				b[size-1] = byte(i)
				err = c.Send(ctx, collective.Slice(b), 1, 0)
			}
			return errors.Join(err, c.Close())
		}
		err = await(ctx, closed)
		for i := 0; i < messages && err == nil; i++ {
			_, err = c.Recv(ctx, collective.Slice(b), 0, 0)
			err = errors.Join(err, equal("the last byte", b[size-1], byte(i)))
		}
		return errors.Join(err, ranktest.Expect(errorOf(c.Recv(ctx, nothing, 0, 0)), collective.ErrPeerFailed, "has closed"))
	})
}

func TestAPeerThatIsKilledInMidStreamOverTCP(t *testing.T) {
	output, _ := ranks(2).Launch(t, func() {
		collective.Main(func(ctx context.Context, c *collective.Comm) error {
			b := collective.Slice(make([]byte, 64<<20))
			if c.Rank() == 0 {
				c.Isend(b, 1, 0)
				err := c.Send(ctx, nothing, 1, 1)
				_, recvErr := c.Recv(ctx, nothing, 1, 1)
				return errors.Join(err, recvErr, syscall.Kill(os.Getpid(), syscall.SIGKILL))
			}
			signal.Ignore(syscall.SIGTERM) // from the launcher
			stream := c.Irecv(b, 0, 0)
			_, recvErr := c.Recv(ctx, nothing, 0, 1)
			err := errors.Join(recvErr, c.Send(ctx, nothing, 0, 1))
			_, _ = stream.Wait(ctx) // it may have been quick enough
			fmt.Println("survivor:", err, ranktest.Expect(errorOf(c.Recv(ctx, nothing, 0, 2)), collective.ErrPeerFailed, "rank 0 ended without closing"))
			return nil
		}, overTCP(2))
	})
	if !reexec.IsRank() && !strings.Contains(output, "survivor: <nil> <nil>") {
		t.Error(output)
	}
}
