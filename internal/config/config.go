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

// DeviceShare as IPCCacheBytes stands for an eighth of the device's memory.
const DeviceShare = -1

// MinPinnedBytes is the smallest pinned pool that staging can work with.
const MinPinnedBytes = 4 << 20

// Settings is the value of every setting.
type Settings struct {
	GPUMode         GPUMode
	GPUs            []int // ordinals dealt to a machine's ranks in turn; nil means all
	IPCCacheEntries int
	IPCCacheBytes   int64
	PinnedBytes     int64
	SingleCopy      bool // ranks may use process_vm_readv and process_vm_writev
}

// Defaults returns the settings of a program that sets nothing.
func Defaults() Settings {
	return Settings{
		GPUMode:         Aware,
		IPCCacheEntries: 256,
		IPCCacheBytes:   DeviceShare,
		PinnedBytes:     64 << 20,
		SingleCopy:      true,
	}
}
