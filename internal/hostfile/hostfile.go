// Package hostfile reads lists of hosts, and places a job's ranks on them.
package hostfile

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
)

// MaxBytes is the size of the largest hostfile: a line of 64 bytes for each rank of
// the largest job.
const MaxBytes = 64 * bootstrap.MaxJobRanks

// A Host is a machine and the room on it.
type Host struct {
	Name     string // [user@]host, with no brackets; it is safe in a shell and is no option
	Slots    int    // the ranks that it is meant for; with 0 it gets none
	MaxSlots int    // the most that it may get, which is at least Slots
}

// Parse reads a hostfile. Each line names a host as "name", which is one slot, as
// "name:4" or as "name slots=4 max_slots=8", and # starts a comment.
func Parse(r io.Reader) ([]Host, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	text := strings.TrimPrefix(string(data), "\ufeff")
	switch {
	case err != nil:
		return nil, err
	case len(data) > MaxBytes:
		return nil, fmt.Errorf("it is larger than %d MiB", MaxBytes>>20)
	case strings.Contains(text, "\x00"):
		return nil, errors.New("it is binary or UTF-16: save it as UTF-8 text")
	}
	var hosts tally
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	number := 0
	for line := range strings.Lines(text) {
		number++
		entry, _, _ := strings.Cut(line, "#")
		if strings.TrimSpace(entry) == "" {
			continue
		}
		if err := hosts.add(entry); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	return hosts.result()
}

// ParseList reads the entries of a hostfile with commas between them, as in "a:4,b:4".
func ParseList(list string) ([]Host, error) {
	var hosts tally
	for i, entry := range strings.Split(list, ",") {
		if err := hosts.add(entry); err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
	}
	return hosts.result()
}

// A tally adds up the entries of each host, and keeps hosts in order of first mention.
type tally struct {
	hosts []Host
	index map[string]int
}

func (t *tally) add(entry string) error {
	h, err := parseEntry(entry)
	if err != nil {
		return err
	}
	at := strings.LastIndexByte(h.Name, '@') + 1
	key := h.Name[:at] + strings.ToLower(h.Name[at:])
	i, seen := t.index[key]
	if !seen {
		if t.index == nil {
			t.index = map[string]int{}
		}
		i, t.index[key], t.hosts = len(t.hosts), len(t.hosts), append(t.hosts, Host{Name: h.Name})
	}
	total := &t.hosts[i]
	if total.Slots += h.Slots; total.Slots > bootstrap.MaxRanks {
		return fmt.Errorf("%s now has %d slots; the most is %d", h.Name, total.Slots, bootstrap.MaxRanks)
	}
	total.MaxSlots = min(total.MaxSlots+h.MaxSlots, bootstrap.MaxRanks)
	return nil
}

func (t *tally) result() ([]Host, error) {
	if slots(t.hosts) == 0 {
		return nil, errors.New("it names no host with a slot")
	}
	return t.hosts, nil
}
