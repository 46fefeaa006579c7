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

// WithPinnedBytes sets --pinned-bytes (GORUN_PINNED_BYTES): how much host memory
// a rank pins for staging. The default is 64 MiB.
func WithPinnedBytes(bytes int64) Option {
	return func(s *setup.Setup) { s.PinnedBytes = bytes }
}

// WithSingleCopy sets --single-copy (GORUN_SINGLE_COPY): whether ranks may use
// process_vm_readv and process_vm_writev. By default they do where the kernel lets them.
func WithSingleCopy(allowed bool) Option {
	return func(s *setup.Setup) { s.SingleCopy = allowed }
}

// WithTransport adds a transport, which is preferred to the built-in ones and to
// those added after it. All ranks must add the same ones in the same order.
func WithTransport(f transport.Factory) Option {
	return func(s *setup.Setup) { s.Transports = append(s.Transports, f) }
}
