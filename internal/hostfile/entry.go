package hostfile

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
)

// maxNameBytes is the longest name that DNS allows.
const maxNameBytes = 253

var (
	aroundEquals = regexp.MustCompile(`\s*=\s*`)
	hostName     = regexp.MustCompile(`^\w[\w.-]*$`)
	userName     = regexp.MustCompile(`^\w[\w.@-]*$`) // a directory service's may hold a domain
)

// parseEntry reads a host and its keys.
func parseEntry(entry string) (Host, error) {
	fields := strings.Fields(aroundEquals.ReplaceAllLiteralString(entry, "="))
	if len(fields) == 0 {
		return Host{}, errors.New("it is empty")
	}
	name, count, counted, err := splitHost(fields[0])
	if err != nil {
		return Host{}, err
	}
	keys := fields[1:]
	if counted {
		keys = append([]string{"slots=" + count}, keys...)
	}
	given := map[string]int{}
	for _, field := range keys {
		key, value, _ := strings.Cut(field, "=")
		key = strings.ReplaceAll(strings.ToLower(key), "-", "_")
		if key != "slots" && key != "max_slots" {
			return Host{}, fmt.Errorf("%s follows %s: want slots=N or max_slots=N", quote(field), name)
		}
		if _, twice := given[key]; twice {
			return Host{}, fmt.Errorf("%s has its %s given twice", name, key)
		}
		n, err := strconv.ParseUint(value, 10, 16)
		if err != nil || n > bootstrap.MaxRanks {
			return Host{}, fmt.Errorf("%s has %s %s: want a whole number from 0 to %d", name, quote(value), key, bootstrap.MaxRanks)
		}
		given[key] = int(n)
	}

	h := Host{Name: name, Slots: 1, MaxSlots: bootstrap.MaxRanks}
	if most, ok := given["max_slots"]; ok {
		h.Slots, h.MaxSlots = most, most
	}
	if n, ok := given["slots"]; ok {
		h.Slots = n
	}
	if h.Slots > h.MaxSlots {
		return Host{}, fmt.Errorf("%s has slots=%d, which is more than its max_slots=%d", name, h.Slots, h.MaxSlots)
	}
	return h, nil
}

// splitHost takes [user@]host[:count] apart. Without brackets, all of an IPv6
// address's colons are its own.
func splitHost(field string) (name, count string, counted bool, err error) {
	at := strings.LastIndexByte(field, '@') + 1
	user, host := field[:at], field[at:]
	if at > 0 && (!userName.MatchString(field[:at-1]) || at > maxNameBytes) {
		return "", "", false, fmt.Errorf("%s is not a user's name", quote(field[:at-1]))
	}
	if strings.Count(host, ":") < 2 {
		host, count, counted = strings.Cut(host, ":")
		if !hostName.MatchString(host) || len(host) > maxNameBytes {
			err = fmt.Errorf("%s is not a host's name: want letters, digits and . _ -, with no . or - first", quote(host))
		}
		return user + host, count, counted, err
	}

	address := host
	if inside, ok := strings.CutPrefix(host, "["); ok {
		if address, count, counted = strings.Cut(inside, "]:"); !counted {
			address, ok = strings.CutSuffix(inside, "]")
		}
		if !ok {
			address = ""
		}
	}
	ip, err := netip.ParseAddr(address)
	if err != nil || !hostName.MatchString(cmp.Or(ip.Zone(), "none")) || len(address) > maxNameBytes {
		return "", "", false, fmt.Errorf("%s is neither host:N nor an IPv6 address, as in fd00::1 or [fd00::1]:4", quote(host))
	}
	return user + ip.String(), count, counted, nil
}

// quote shows a piece of the input, which may be of any length.
func quote(text string) string { return fmt.Sprintf("%.60q", text) }
