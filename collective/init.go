package collective

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"github.com/gorun-hpc/gorun/internal/auth"
	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/engine"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/reach"
	"github.com/gorun-hpc/gorun/internal/setup"
	"github.com/gorun-hpc/gorun/ipccache"
	"github.com/gorun-hpc/gorun/transport"
	"github.com/gorun-hpc/gorun/transport/cudaipc"
	"github.com/gorun-hpc/gorun/transport/host"
	"github.com/gorun-hpc/gorun/transport/nccl"
	"github.com/gorun-hpc/gorun/transport/ucx"
)

// joined is set while this process has a Comm with other processes. Two at once
// could pair up differently on different ranks.
var joined atomic.Bool

// Init joins the job that this process is a rank of, and returns once all its
// ranks have. The job may come from gorun, srun, mpiexec, mpirun, torchrun, a
// Kubernetes Indexed Job, or variables set by hand: see docs/clusters.md. Without
// a launcher, the job is this process alone. ctx bounds the call, not the life
// of the Comm. After Close, Init may be called again.
func Init(ctx context.Context, opts ...Option) (*Comm, error) {
	s, err := setup.New(opts)
	if err != nil {
		return nil, failed("Init", err)
	}
	job, err := bootstrap.JoinWithin(ctx, reach.Scope{Interfaces: s.Interfaces})
	if err != nil {
		return nil, failed("Init", err)
	}
	leave := func() {}
	if job.Size() > 1 {
		if joined.Swap(true) {
			return nil, failed("Init", errs.Invalidf("this process already has an open Comm"))
		}
		leave = func() { joined.Store(false) }
	}
	return join(ctx, job, s, leave)
}

// Main is the whole of a typical main function. It calls Init, fn and Close, and
// exits: with status 0, or after printing the error, with status 1.
func Main(fn func(context.Context, *Comm) error, opts ...Option) {
	ctx := context.Background()
	c, err := Init(ctx, opts...)
	if err == nil {
		// After an error there is no Close, so the other ranks fail whatever
		// they are waiting for.
		if err = fn(ctx, c); err == nil {
			err = c.Close()
		} else {
			c.printStats()
		}
		if err != nil {
			err = fmt.Errorf("rank %d: %w", c.Rank(), err)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// join makes a rank's Comm. It calls leave if that fails, and else after Close.
func join(ctx context.Context, job bootstrap.Job, s *setup.Setup, leave func()) (*Comm, error) {
	gpuTurn, _ := bootstrap.Local(job.Rank(), job.Size(), job.Machine) // pretended machines share the real one's GPUs
	if s.PretendMachines > 1 {
		job = bootstrap.Divided(job, s.PretendMachines)
	}
	c := &Comm{endpoint: &endpoint{printsStats: s.Stats}, size: job.Size()}
	c.localRank, c.localSize = bootstrap.Local(job.Rank(), job.Size(), job.Machine)
	c.release = func() error {
		defer leave()
		c.printStats()
		return c.engine.Close()
	}
	c.gpu = &engine.GPU{
		Load:      func() (cuda.Driver, error) { return s.Driver(job.Rank()) },
		Ordinals:  s.GPUs,
		LocalRank: gpuTurn,
	}
	if s.GPUCollectives != Auto {
		c.gpu.Offload = string(s.GPUCollectives)
	}
	err := agree(ctx, job, s)
	if err == nil {
		c.engine, err = engine.New(ctx, job, c.gpu, transports(job, s))
	}
	if err != nil {
		leave()
		return nil, failed(fmt.Sprintf("Init of rank %d", job.Rank()), err)
	}
	c.group = c.engine.World()
	return c, nil
}

// agree checks that all ranks will make the same list of transports.
func agree(ctx context.Context, job bootstrap.Job, s *setup.Setup) error {
	mine := fmt.Sprintf("wire version %d, GPU mode %s, GPU collectives %s, a pretended GPU per rank %t, reproducible %t, "+
		"network %s, encryption %t, %d pretended machines and %d added transports",
		auth.Version, s.GPUMode, s.GPUCollectives, s.PretendGPUPerRank, s.Reproducible, s.Network, s.Encrypt, s.PretendMachines, len(s.Transports))
	// Every rank gets what every other passes, so the texts travel only if they differ.
	digest := sha256.Sum256([]byte(mine))
	all, err := job.Exchange(ctx, digest[:8])
	if !slices.ContainsFunc(all, func(theirs []byte) bool { return !bytes.Equal(theirs, digest[:8]) }) {
		return err
	}
	all, err = job.Exchange(ctx, []byte(mine))
	for rank, theirs := range all {
		if string(theirs) != mine {
			return fmt.Errorf("%w: rank %d has %s, and rank %d has %s", ErrMismatch, job.Rank(), mine, rank, theirs)
		}
	}
	return err
}

// transports lists a rank's transports in order of preference.
func transports(job bootstrap.Job, s *setup.Setup) []transport.Factory {
	list := slices.Clone(s.Transports)
	if s.GPUMode == Aware {
		// Any Offload ahead of nccl would have the host wait for a call's streams.
		list = append(list,
			nccl.New(nccl.Options{
				Communicators:     s.NCCLComms,
				PretendGPUPerRank: s.PretendGPUPerRank,
				Insist:            s.GPUCollectives == NCCL,
				Reproducible:      s.Reproducible,
				OneMachine:        s.Encrypt,
			}),
			cudaipc.New(cudaipc.Options{
				Cache:             ipccache.Limits{Entries: s.IPCCacheEntries, Bytes: s.IPCCacheBytes},
				BounceBytes:       s.BounceBytes,
				PretendGPUPerRank: s.PretendGPUPerRank,
			}))
	}
	list = append(list, host.NewShm(host.ShmOptions{SingleCopy: s.SingleCopy, Launcher: job.Launcher()}))
	if _, here := bootstrap.Local(job.Rank(), job.Size(), job.Machine); here < job.Size() {
		list = append(list, network(job, s))
	}
	return append(list, engine.NewScheduler(s.Reproducible), host.NewStaging(s.PinnedBytes))
}

// network returns the transport between machines.
func network(job bootstrap.Job, s *setup.Setup) transport.Factory {
	tcp := host.NewTCP(host.TCPOptions{Secret: job.Secret(), Interfaces: s.Interfaces, Encrypt: s.Encrypt})
	if s.Network == TCP || s.Encrypt {
		return tcp
	}
	o := ucx.Options{Secret: job.Secret(), Interfaces: s.Interfaces, CUDA: s.GPUMode == Aware}
	if s.Network != UCX {
		o.Otherwise = tcp
	}
	return ucx.New(o)
}
