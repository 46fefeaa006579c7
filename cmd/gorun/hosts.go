package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/config"
	"github.com/gorun-hpc/gorun/internal/hostfile"
	"github.com/gorun-hpc/gorun/internal/launch"
)

// placeRanks returns the hosts that get ranks, or none if the job names no hosts.
func (o *options) placeRanks() ([]launch.Host, error) {
	hosts, err := o.readHosts()
	if err != nil || hosts == nil {
		return nil, err
	}
	counts, err := hostfile.Place(hosts, o.ranks)
	var placed []launch.Host
	for i, ranks := range counts {
		if ranks > 0 {
			placed = append(placed, launch.Host{Name: hosts[i].Name, Ranks: ranks})
		}
	}
	return placed, err
}

func (o *options) readHosts() (hosts []hostfile.Host, err error) {
	switch {
	case len(o.hostfiles) > 1 || len(o.hostfiles) > 0 && len(o.hostLists) > 0:
		return nil, errors.New("give either --hosts or one --hostfile")
	case len(o.hostLists) > 0:
		if hosts, err = hostfile.ParseList(strings.Join(o.hostLists, ",")); err != nil {
			return nil, fmt.Errorf("--hosts: %w", err)
		}
	case len(o.hostfiles) > 0:
		f, err := os.Open(o.hostfiles[0])
		if err != nil {
			return nil, fmt.Errorf("--hostfile: %w", err)
		}
		defer func() { _ = f.Close() }()
		if hosts, err = hostfile.Parse(f); err != nil {
			return nil, fmt.Errorf("--hostfile %s: %w", f.Name(), err)
		}
	case o.ranks > bootstrap.MaxRanks:
		return nil, fmt.Errorf(`-n "%d": one machine runs at most %d ranks; --hosts adds more`, o.ranks, bootstrap.MaxRanks)
	}
	return hosts, nil
}

// export takes NAME or NAME=VALUE.
func (o *options) export(text string) error {
	name, _, hasValue := strings.Cut(text, "=")
	value, set := os.LookupEnv(name)
	switch {
	case name == "":
		return errors.New("want NAME or NAME=VALUE")
	case !hasValue && !set:
		return errors.New("no such variable is set")
	case !hasValue:
		text += "=" + value
	}
	o.exported = append(o.exported, text)
	return nil
}

// rankEnviron returns the variables that ranks get on every host. The last of a name wins.
func (o *options) rankEnviron() (environ []string) {
	for _, setting := range config.Table() {
		if value, set := os.LookupEnv(setting.Variable); set {
			environ = append(environ, setting.Variable+"="+value)
		}
	}
	return append(append(environ, o.exported...), o.environ...)
}

// onlyElsewhere reports whether err, from preparing the program, may just mean that
// it is installed on the hosts and not here.
func (o *options) onlyElsewhere(err error) bool {
	_, statErr := os.Stat(o.command[0])
	return errors.Is(err, launch.ErrNotFound) && statErr != nil &&
		len(o.hosts) > 0 && !o.copy && !strings.HasSuffix(o.command[0], ".go")
}
