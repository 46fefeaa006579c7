// Package config holds gorun's settings. One table gives each of them its
// GORUN_* variable, its gorun flag and its checks.
package config

// GPUMode says how device buffers travel.
type GPUMode string

// The GPU modes.
const (
	Aware  GPUMode = "aware"
	Staged GPUMode = "staged"
)

// GPUCollectives says which transport runs collectives on device buffers.
type GPUCollectives string

// The choices of GPUCollectives. All but the first are names of transports.
const (
	Auto    GPUCollectives = "auto"
	NCCL    GPUCollectives = "nccl"
	CUDAIPC GPUCollectives = "cudaipc"
)

// Network says which transport carries data between machines.
type Network string

// The choices of Network. All but the first are names of transports.
const (
	AnyNetwork Network = "auto"
	TCP        Network = "tcp"
	UCX        Network = "ucx"
)

// MaxPretendMachines is the most parts that a machine may be taken for: one for each of its ranks.
const MaxPretendMachines = 1024

// MinBounceBytes is the smallest bounce buffer, and the unit that the driver shares memory in.
const MinBounceBytes = 2 << 20

// DeviceShare as IPCCacheBytes stands for an eighth of the device's memory.
const DeviceShare = -1

// MinPinnedBytes is the smallest pinned pool that staging can work with.
const MinPinnedBytes = 4 << 20

// Settings is the value of every setting.
type Settings struct {
	GPUMode           GPUMode
	GPUCollectives    GPUCollectives
	PretendGPUPerRank bool  // ranks that share a GPU behave as if each had its own
	GPUs              []int // ordinals dealt to a machine's ranks in turn; nil means all
	IPCCacheEntries   int
	IPCCacheBytes     int64
	BounceBytes       int64
	PinnedBytes       int64
	NCCLComms         int
	Network           Network
	Interfaces        []string // names or subnets that connections between machines may use; nil means all
	Encrypt           bool
	PretendMachines   int  // each machine's ranks behave as if they were on this many
	Reproducible      bool // reductions keep to one order, whatever runs them
	SingleCopy        bool // ranks may use process_vm_readv and process_vm_writev
	Stats             bool // each rank prints its statistics when it ends
}

// Defaults returns the settings of a program that sets nothing.
func Defaults() Settings {
	return Settings{
		GPUMode:         Aware,
		GPUCollectives:  Auto,
		BounceBytes:     16 << 20,
		NCCLComms:       4,
		IPCCacheEntries: 256,
		IPCCacheBytes:   DeviceShare,
		PinnedBytes:     64 << 20,
		Network:         AnyNetwork,
		PretendMachines: 1,
		SingleCopy:      true,
	}
}
