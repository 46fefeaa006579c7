package collective

import (
	"slices"

	"github.com/gorun-hpc/gorun/internal/config"
	"github.com/gorun-hpc/gorun/internal/setup"
	"github.com/gorun-hpc/gorun/transport"
)

// Option changes a setting for [Init], [Main] or [Run]. It overrides the gorun
// flag and the GORUN_* variable that its documentation names.
type Option = setup.Option

// GPUMode says how device buffers travel.
type GPUMode = config.GPUMode

const (
	// Aware copies from device to device where it can. It is the default.
	Aware GPUMode = config.Aware
	// Staged always goes through pinned host memory.
	Staged GPUMode = config.Staged
)

// WithGPUMode sets --gpu-mode (GORUN_GPU_MODE). All ranks must use the same mode.
func WithGPUMode(mode GPUMode) Option {
	return func(s *setup.Setup) { s.GPUMode = mode }
}

// GPUCollectives says which transport runs collectives on device buffers.
type GPUCollectives = config.GPUCollectives

const (
	// Auto takes the first that can of NCCL, cudaipc and staging. It is the default.
	Auto GPUCollectives = config.Auto
	// NCCL insists on NCCL: a collective that it cannot run gets ErrInvalid with the reason.
	NCCL GPUCollectives = config.NCCL
	// CUDAIPC insists on cudaipc likewise.
	CUDAIPC GPUCollectives = config.CUDAIPC
)

// WithGPUCollectives sets --gpu-collectives (GORUN_GPU_COLLECTIVES). All ranks must agree.
func WithGPUCollectives(which GPUCollectives) Option {
	return func(s *setup.Setup) { s.GPUCollectives = which }
}

// WithPretendGPUPerRank sets --pretend-gpu-per-rank (GORUN_PRETEND_GPU_PER_RANK):
// whether ranks that share a GPU behave as if each had its own. That is slower, and
// lets one card test the multi-GPU paths. All ranks must agree.
func WithPretendGPUPerRank(pretend bool) Option {
	return func(s *setup.Setup) { s.PretendGPUPerRank = pretend }
}

// WithGPUs sets --gpus (GORUN_GPUS): the ordinals that [Comm.GPU] deals to a
// machine's ranks in turn. The default is every visible device.
func WithGPUs(ordinals ...int) Option {
	return func(s *setup.Setup) { s.GPUs = slices.Clone(ordinals) }
}

// WithIPCCacheEntries sets --ipc-cache-entries (GORUN_IPC_CACHE_ENTRIES): how
// many of its peers' device allocations a rank keeps mapped. The default is 256.
func WithIPCCacheEntries(entries int) Option {
	return func(s *setup.Setup) { s.IPCCacheEntries = entries }
}

// WithIPCCacheBytes sets --ipc-cache-bytes (GORUN_IPC_CACHE_BYTES): how large
// those allocations may be together. The default is an eighth of the device.
func WithIPCCacheBytes(bytes int64) Option {
	return func(s *setup.Setup) { s.IPCCacheBytes = bytes }
}

// WithBounceBytes sets --bounce-bytes (GORUN_BOUNCE_BYTES): the size of the device
// buffer through which a rank passes what cannot be mapped. The default is 16 MiB;
// with 0, that data is staged through the host.
func WithBounceBytes(bytes int64) Option {
	return func(s *setup.Setup) { s.BounceBytes = bytes }
}

// WithNCCLComms sets --nccl-comms (GORUN_NCCL_COMMS): how many NCCL communicators
// a rank keeps. The default is 4; with 0, NCCL is not loaded.
func WithNCCLComms(count int) Option {
	return func(s *setup.Setup) { s.NCCLComms = count }
}

// WithPinnedBytes sets --pinned-bytes (GORUN_PINNED_BYTES): how much host memory
// a rank pins for staging. The default is 64 MiB.
func WithPinnedBytes(bytes int64) Option {
	return func(s *setup.Setup) { s.PinnedBytes = bytes }
}

// Network says which transport carries data between machines.
type Network = config.Network

const (
	// AnyNetwork takes UCX if every machine has RDMA hardware, and else TCP. It is the default.
	AnyNetwork Network = config.AnyNetwork
	// TCP insists on TCP.
	TCP Network = config.TCP
	// UCX insists on UCX: Init fails if a rank cannot start it.
	UCX Network = config.UCX
)

// WithNetwork sets --network (GORUN_NETWORK). All ranks must agree.
func WithNetwork(network Network) Option {
	return func(s *setup.Setup) { s.Network = network }
}

// WithInterfaces sets --interface (GORUN_INTERFACE): the interfaces, by name or by
// subnet, to which connections between machines keep. By default any that works is taken.
func WithInterfaces(namesOrSubnets ...string) Option {
	return func(s *setup.Setup) { s.Interfaces = slices.Clone(namesOrSubnets) }
}

// WithEncrypt sets --encrypt (GORUN_ENCRYPT): whether all that passes between machines
// goes through TLS. That rules out UCX, and NCCL between machines. All ranks must agree.
func WithEncrypt(encrypt bool) Option {
	return func(s *setup.Setup) { s.Encrypt = encrypt }
}

// WithPretendMachines sets --pretend-machines (GORUN_PRETEND_MACHINES): the ranks of a
// machine behave as if they were on this many, in equal runs. That lets one machine
// test the network paths. All ranks must agree.
func WithPretendMachines(count int) Option {
	return func(s *setup.Setup) { s.PretendMachines = count }
}

// WithReproducible sets --reproducible (GORUN_REPRODUCIBLE): whether every reduction
// combines the ranks strictly from left to right, so that its bits depend on nothing
// but their data. See [Op]. All ranks must agree.
func WithReproducible(reproducible bool) Option {
	return func(s *setup.Setup) { s.Reproducible = reproducible }
}

// WithSingleCopy sets --single-copy (GORUN_SINGLE_COPY): whether ranks may use
// process_vm_readv and process_vm_writev. By default they do where the kernel lets them.
func WithSingleCopy(allowed bool) Option {
	return func(s *setup.Setup) { s.SingleCopy = allowed }
}

// WithStats sets --stats (GORUN_STATS): whether each rank prints its [Stats] to
// standard error when it ends.
func WithStats(print bool) Option {
	return func(s *setup.Setup) { s.Stats = print }
}

// WithTransport adds a transport, which is preferred to the built-in ones and to
// those added after it. All ranks must add the same ones in the same order.
func WithTransport(f transport.Factory) Option {
	return func(s *setup.Setup) { s.Transports = append(s.Transports, f) }
}
