package ucx

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun-hpc/gorun/internal/reach"
)

// sysfs is the folder in which the kernel describes the hardware.
type sysfs string

// devices returns the network devices that UCX may use within s, or nil for all.
func (root sysfs) devices(s reach.Scope) ([]string, error) {
	if len(s.Interfaces) == 0 && !s.Loopback {
		return nil, nil
	}
	names, err := interfacesIn(s)
	if err != nil {
		return nil, err
	}
	return append(names, root.activePorts(names)...), nil
}

func interfacesIn(s reach.Scope) (names []string, err error) {
	chosen, err := s.Addresses()
	if err != nil {
		return nil, err
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, i := range interfaces {
		addrs, err := i.Addrs()
		if err != nil {
			return nil, fmt.Errorf("listing the addresses of %s: %w", i.Name, err)
		}
		if slices.ContainsFunc(addrs, func(a net.Addr) bool {
			p, _ := netip.ParsePrefix(a.String())
			return slices.Contains(chosen, p.Addr())
		}) {
			names = append(names, i.Name)
		}
	}
	return names, nil
}

// activePorts returns the RDMA ports that are up, as in "mlx5_0:1": all of them for
// nil, and else those behind the given interfaces.
func (root sysfs) activePorts(interfaces []string) (ports []string) {
	class := filepath.Join(string(root), "class")
	for _, adapter := range entries(class, "infiniband") {
		for _, port := range entries(class, "infiniband", adapter, "ports") {
			leadsHere := func(name string) bool {
				index, _ := strconv.Atoi(attribute(class, "net", name, "dev_port"))
				return slices.Contains(entries(class, "net", name, "device", "infiniband"), adapter) && strconv.Itoa(index+1) == port
			}
			if attribute(class, "infiniband", adapter, "ports", port, "state") == "4: ACTIVE" &&
				(interfaces == nil || slices.ContainsFunc(interfaces, leadsHere)) {
				ports = append(ports, adapter+":"+port)
			}
		}
	}
	return ports
}

// hasGPUDirect reports whether one of NVIDIA's modules for that is loaded. Without it UCX
// copies device memory a few kilobytes at a time, which is far slower than staging.
func (root sysfs) hasGPUDirect() bool {
	return attribute(string(root), "module/nvidia_peermem/version") != "" ||
		attribute(string(root), "kernel/mm/memory_peers/nv_mem/version") != ""
}

// entries lists a folder of sysfs. One that cannot be read stands for no hardware.
func entries(path ...string) (names []string) {
	list, _ := os.ReadDir(filepath.Join(path...))
	for _, entry := range list {
		names = append(names, entry.Name())
	}
	return names
}

func attribute(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(text))
}
