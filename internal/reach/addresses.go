// Package reach finds a way from one machine to another. A machine has several
// addresses, and cannot know which of them a peer can use: so it offers all, and
// the peer tries them.
package reach

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// Scope says which of a machine's addresses may be used.
type Scope struct {
	// Interfaces holds names of interfaces, and subnets, in order of preference.
	// None stands for all but loopback.
	Interfaces []string
	// Loopback keeps to loopback addresses, for machines that are only pretended.
	Loopback bool
}

// An attachment is one address of this machine.
type attachment struct {
	name   string       // of its interface
	prefix netip.Prefix // the address, with the length of its subnet
}

func (a attachment) String() string { return a.name + " " + a.prefix.String() }

// attachments lists the addresses of the interfaces that are up. Link-local ones
// are left out, since they mean nothing without a zone, which only the peer knows.
func attachments() ([]attachment, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("listing network interfaces: %w", err)
	}
	var all []attachment
	for _, i := range interfaces {
		if i.Flags&net.FlagUp == 0 {
			continue
		}
		addrs, err := i.Addrs()
		if err != nil {
			return nil, fmt.Errorf("listing the addresses of %s: %w", i.Name, err)
		}
		for _, addr := range addrs {
			p, err := netip.ParsePrefix(addr.String())
			if err == nil && (p.Addr().IsGlobalUnicast() || p.Addr().IsLoopback()) {
				all = append(all, attachment{i.Name, p})
			}
		}
	}
	return all, nil
}

// Addresses returns this machine's addresses within s. There is at least one.
func (s Scope) Addresses() ([]netip.Addr, error) {
	all, err := attachments()
	if err != nil {
		return nil, err
	}
	return s.choose(all)
}

func (s Scope) choose(all []attachment) ([]netip.Addr, error) {
	var chosen []netip.Addr
	add := func(a attachment) {
		if addr := a.prefix.Addr(); !slices.Contains(chosen, addr) {
			chosen = append(chosen, addr)
		}
	}
	for _, a := range all {
		if len(s.Interfaces) == 0 && !a.prefix.Addr().IsLoopback() {
			add(a)
		}
	}
	for _, wanted := range s.Interfaces {
		subnet, _ := netip.ParsePrefix(wanted) // a name gives one that contains nothing
		for _, a := range all {
			if a.name == wanted || subnet.Contains(a.prefix.Addr()) {
				add(a)
			}
		}
	}
	// One list may serve machines whose interfaces differ, so it need not all match.
	if len(chosen) == 0 && len(s.Interfaces) > 0 {
		return nil, errs.Invalidf("interface %s matches no address of this machine, which has %s",
			strings.Join(s.Interfaces, ","), list(all))
	}
	if s.Loopback {
		if i := slices.IndexFunc(chosen, netip.Addr.IsLoopback); i >= 0 {
			return chosen[i : i+1], nil
		}
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}, nil
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("this machine has no address that another could reach: it has %s", list(all))
	}
	return chosen, nil
}

func list(all []attachment) string {
	if len(all) == 0 {
		return "none"
	}
	texts := make([]string, len(all))
	for i, a := range all {
		texts[i] = a.String()
	}
	return strings.Join(texts, ", ")
}

// promising returns the addresses of a peer that are worth trying, with those on
// this machine's own subnets first. One that this machine has too, as docker0's
// often is, leads back here, and is of use only if there is no other.
func promising(addrs []netip.AddrPort, here []attachment) []netip.AddrPort {
	var near, far []netip.AddrPort
	for _, addr := range addrs {
		ip := addr.Addr()
		switch {
		case slices.ContainsFunc(here, func(a attachment) bool { return a.prefix.Addr() == ip && !ip.IsLoopback() }):
		case slices.ContainsFunc(here, func(a attachment) bool { return a.prefix.Contains(ip) }):
			near = append(near, addr)
		default:
			far = append(far, addr)
		}
	}
	if len(near)+len(far) == 0 {
		return addrs
	}
	return append(near, far...)
}
