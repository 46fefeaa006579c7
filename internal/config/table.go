package config

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Table returns one Setting for each field of Settings.
func Table() []Setting {
	return []Setting{{
		Flag: "gpu-mode", Variable: "GORUN_GPU_MODE", Arg: "MODE",
		Help:    "how device buffers travel: aware (GPU to GPU) or staged (through the host)",
		Allowed: "aware or staged",
		parse:   func(s *Settings, text string) error { s.GPUMode = GPUMode(text); return nil },
		valid:   func(s Settings) bool { return s.GPUMode == Aware || s.GPUMode == Staged },
		format:  func(s Settings) string { return string(s.GPUMode) },
	}, {
		Flag: "gpu-collectives", Variable: "GORUN_GPU_COLLECTIVES", Arg: "NAME",
		Help:    "what runs collectives on device buffers: auto, or with no fallback nccl or cudaipc",
		Allowed: "auto, nccl or cudaipc",
		parse:   func(s *Settings, text string) error { s.GPUCollectives = GPUCollectives(text); return nil },
		valid:   func(s Settings) bool { return slices.Contains([]GPUCollectives{Auto, NCCL, CUDAIPC}, s.GPUCollectives) },
		format:  func(s Settings) string { return string(s.GPUCollectives) },
	}, {
		Flag: "pretend-gpu-per-rank", Variable: "GORUN_PRETEND_GPU_PER_RANK", Switch: true,
		Help:    "treat ranks that share a GPU as if each had its own, to test the multi-GPU paths",
		Allowed: trueOrFalse,
		parse: func(s *Settings, text string) (err error) {
			s.PretendGPUPerRank, err = strconv.ParseBool(text)
			return err
		},
		format: func(s Settings) string { return strconv.FormatBool(s.PretendGPUPerRank) },
	}, {
		Flag: "gpus", Variable: "GORUN_GPUS", Arg: "LIST",
		Help:    "GPUs dealt to the ranks in turn, such as 0,2",
		Allowed: "all, or GPU ordinals from 0 up with commas between, such as 0,2",
		parse:   func(s *Settings, text string) (err error) { s.GPUs, err = parseGPUs(text); return err },
		valid:   func(s Settings) bool { return s.GPUs == nil || len(s.GPUs) > 0 && slices.Min(s.GPUs) >= 0 },
		format:  func(s Settings) string { return formatGPUs(s.GPUs) },
	}, {
		Flag: "ipc-cache-entries", Variable: "GORUN_IPC_CACHE_ENTRIES", Arg: "COUNT",
		Help:    "most GPU allocations of its peers that a rank keeps mapped",
		Allowed: "a whole number from 0 up",
		parse:   func(s *Settings, text string) (err error) { s.IPCCacheEntries, err = strconv.Atoi(text); return err },
		valid:   func(s Settings) bool { return s.IPCCacheEntries >= 0 },
		format:  func(s Settings) string { return strconv.Itoa(s.IPCCacheEntries) },
	}, {
		Flag: "ipc-cache-bytes", Variable: "GORUN_IPC_CACHE_BYTES", Arg: "SIZE",
		Help:    "most GPU memory of its peers that a rank keeps mapped; auto is an eighth of the device",
		Allowed: "auto, or a size below 8 EiB such as 0, 512MiB or 2G",
		parse:   func(s *Settings, text string) (err error) { s.IPCCacheBytes, err = parseShare(text); return err },
		valid:   func(s Settings) bool { return s.IPCCacheBytes >= 0 || s.IPCCacheBytes == DeviceShare },
		format:  func(s Settings) string { return formatShare(s.IPCCacheBytes) },
	}, {
		Flag: "bounce-bytes", Variable: "GORUN_BOUNCE_BYTES", Arg: "SIZE",
		Help:    "GPU memory through which a rank passes buffers that cannot be mapped",
		Allowed: "0, or a size of at least " + FormatBytes(MinBounceBytes) + " and below 8 EiB, such as 16MiB",
		parse:   func(s *Settings, text string) (err error) { s.BounceBytes, err = ParseBytes(text); return err },
		valid:   func(s Settings) bool { return s.BounceBytes == 0 || s.BounceBytes >= MinBounceBytes },
		format:  func(s Settings) string { return FormatBytes(s.BounceBytes) },
	}, {
		Flag: "pinned-bytes", Variable: "GORUN_PINNED_BYTES", Arg: "SIZE",
		Help:    "most pinned host memory that a rank uses to stage device buffers",
		Allowed: "a size of at least " + FormatBytes(MinPinnedBytes) + " and below 8 EiB, such as 64MiB",
		parse:   func(s *Settings, text string) (err error) { s.PinnedBytes, err = ParseBytes(text); return err },
		valid:   func(s Settings) bool { return s.PinnedBytes >= MinPinnedBytes },
		format:  func(s Settings) string { return FormatBytes(s.PinnedBytes) },
	}, {
		Flag: "nccl-comms", Variable: "GORUN_NCCL_COMMS", Arg: "COUNT",
		Help:    "most NCCL communicators that a rank keeps; 0 leaves NCCL alone",
		Allowed: "a whole number from 0 up",
		parse:   func(s *Settings, text string) (err error) { s.NCCLComms, err = strconv.Atoi(text); return err },
		valid:   func(s Settings) bool { return s.NCCLComms >= 0 },
		format:  func(s Settings) string { return strconv.Itoa(s.NCCLComms) },
	}, {
		Flag: "network", Variable: "GORUN_NETWORK", Arg: "NAME",
		Help:    "what carries data between machines: tcp, ucx, or auto for ucx where there is RDMA hardware",
		Allowed: "auto, tcp or ucx",
		parse:   func(s *Settings, text string) error { s.Network = Network(text); return nil },
		valid:   func(s Settings) bool { return slices.Contains([]Network{AnyNetwork, TCP, UCX}, s.Network) },
		format:  func(s Settings) string { return string(s.Network) },
	}, {
		Flag: "interface", Variable: "GORUN_INTERFACE", Arg: "LIST", keepsCase: true,
		Help:    "network interfaces or subnets to use between machines, such as eth0 or 10.1.0.0/16",
		Allowed: "auto, or interface names and subnets with commas between, such as eth0,10.1.0.0/16",
		parse:   func(s *Settings, text string) error { s.Interfaces = parseInterfaces(text); return nil },
		valid:   func(s Settings) bool { return !slices.ContainsFunc(s.Interfaces, isNoInterface) },
		format:  func(s Settings) string { return cmp.Or(strings.Join(s.Interfaces, ","), "auto") },
	}, {
		Flag: "encrypt", Variable: "GORUN_ENCRYPT", Switch: true,
		Help:    "encrypt all that passes between machines, with TLS",
		Allowed: trueOrFalse,
		parse:   func(s *Settings, text string) (err error) { s.Encrypt, err = strconv.ParseBool(text); return err },
		format:  func(s Settings) string { return strconv.FormatBool(s.Encrypt) },
	}, {
		Flag: "pretend-machines", Variable: "GORUN_PRETEND_MACHINES", Arg: "COUNT",
		Help:    "treat the ranks of a machine as if they were on this many, to test the network paths",
		Allowed: "a whole number from 1 to " + strconv.Itoa(MaxPretendMachines),
		parse:   func(s *Settings, text string) (err error) { s.PretendMachines, err = strconv.Atoi(text); return err },
		valid:   func(s Settings) bool { return 1 <= s.PretendMachines && s.PretendMachines <= MaxPretendMachines },
		format:  func(s Settings) string { return strconv.Itoa(s.PretendMachines) },
	}, {
		Flag: "reproducible", Variable: "GORUN_REPRODUCIBLE", Switch: true,
		Help:    "give each reduction the same bits whatever the transport, size or placement, CPU or GPU",
		Allowed: trueOrFalse,
		parse:   func(s *Settings, text string) (err error) { s.Reproducible, err = strconv.ParseBool(text); return err },
		format:  func(s Settings) string { return strconv.FormatBool(s.Reproducible) },
	}, {
		Flag: "single-copy", Variable: "GORUN_SINGLE_COPY", Arg: "BOOL",
		Help:    "copy large host messages straight from one process to another",
		Allowed: trueOrFalse,
		parse:   func(s *Settings, text string) (err error) { s.SingleCopy, err = strconv.ParseBool(text); return err },
		format:  func(s Settings) string { return strconv.FormatBool(s.SingleCopy) },
	}, {
		Flag: "stats", Variable: "GORUN_STATS", Switch: true,
		Help:    "have each rank print what it moved and the memory that it held, when it ends",
		Allowed: trueOrFalse,
		parse:   func(s *Settings, text string) (err error) { s.Stats, err = strconv.ParseBool(text); return err },
		format:  func(s Settings) string { return strconv.FormatBool(s.Stats) },
	}}
}

const trueOrFalse = "true or false (or 1 or 0)"

func parseGPUs(text string) ([]int, error) {
	if text == "all" {
		return nil, nil
	}
	var gpus []int
	for field := range strings.SplitSeq(text, ",") {
		ordinal, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil {
			return nil, err
		}
		gpus = append(gpus, ordinal)
	}
	return gpus, nil
}

func formatGPUs(gpus []int) string {
	if gpus == nil {
		return "all"
	}
	fields := make([]string, len(gpus))
	for i, ordinal := range gpus {
		fields[i] = strconv.Itoa(ordinal)
	}
	return strings.Join(fields, ",")
}

func parseShare(text string) (int64, error) {
	if text == "auto" {
		return DeviceShare, nil
	}
	return ParseBytes(text)
}

func formatShare(bytes int64) string {
	if bytes == DeviceShare {
		return "auto"
	}
	return FormatBytes(bytes)
}

func parseInterfaces(text string) (list []string) {
	if strings.EqualFold(text, "auto") {
		return nil
	}
	for field := range strings.SplitSeq(text, ",") {
		list = append(list, strings.TrimSpace(field))
	}
	return list
}

// isNoInterface reports whether text can be neither a subnet nor the name of an interface.
func isNoInterface(text string) bool {
	_, err := netip.ParsePrefix(text)
	return err != nil && (text == "" || strings.ContainsAny(text, "/, \t"))
}
