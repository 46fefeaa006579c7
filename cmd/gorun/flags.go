package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/config"
	"github.com/gorun-hpc/gorun/internal/launch"
)

type options struct {
	ranks         int
	bind          bool
	tagOutput     bool
	help, version bool
	environ       []string // the settings given as flags
	command       []string // the program and its arguments

	hostLists, hostfiles []string
	hosts                []launch.Host // as placed
	ssh                  string
	copy                 bool
	exported             []string // NAME=VALUE
}

type usageError struct{ cause error }

func (e usageError) Error() string { return e.cause.Error() + "\nRun gorun --help for usage." }

func parseArgs(args []string) (options, error) {
	opts := options{bind: true}
	flags := opts.flagSet()

	// pflag would read mpirun's -np as -n p, and Go's -help as -h -e -l -p. The
	// program's own arguments are taken from args, and so stay as they were.
	respelled := slices.Clone(args)
	for i, arg := range args {
		if name, _, _ := strings.Cut(arg, "="); strings.HasPrefix(name, "-") && flags.Lookup(name[1:]) != nil {
			respelled[i] = "-" + arg
		}
	}
	if err := flags.Parse(respelled); err != nil {
		return opts, err
	}
	opts.command = args[len(args)-flags.NArg():]

	switch {
	case opts.help || opts.version:
		return opts, nil
	case len(opts.command) == 0:
		return opts, errors.New("no program to run, as in: gorun -n 4 ./prog")
	case flags.NArg() < len(args) && isStrayValue(flags, respelled[len(args)-flags.NArg()-1], opts.command[0]):
		return opts, fmt.Errorf("%[1]s takes no value, so %[2]s would be the program: write %[1]s=%[2]s", args[len(args)-flags.NArg()-1], opts.command[0])
	case opts.ranks == 0 && len(opts.hostLists)+len(opts.hostfiles) == 0:
		return opts, fmt.Errorf("-n is missing: give the number of ranks before the program, as in: gorun -n 4 %s", opts.command[0])
	}
	var err error
	opts.hosts, err = opts.placeRanks()
	return opts, err
}

// isStrayValue reports whether program, which follows arg, was meant as the value
// of a flag that stands alone. There are programs called true and false.
func isStrayValue(flags *pflag.FlagSet, arg, program string) bool {
	flag := flags.Lookup(strings.TrimPrefix(arg, "--"))
	_, err := strconv.ParseBool(program)
	return err == nil && strings.HasPrefix(arg, "--") && flag != nil && flag.NoOptDefVal != ""
}

func (o *options) flagSet() *pflag.FlagSet {
	flags := pflag.NewFlagSet("gorun", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SetInterspersed(false)
	flags.SortFlags = false
	flags.FuncP("np", "n", fmt.Sprintf("start `N` ranks, at most %d a machine; -np works too (default with hosts: one a slot)", bootstrap.MaxRanks), o.setRanks)
	flags.StringArrayVarP(&o.hostLists, "hosts", "H", nil, "run over ssh on a `LIST` of hosts and their slots, such as a:4,b:4")
	flags.StringArrayVar(&o.hostfiles, "hostfile", nil, "take the hosts from `FILE`, with lines such as a, a:4 or a slots=4")
	flags.BoolVar(&o.copy, "copy", false, "send gorun and the program to the hosts, for the length of the job")
	flags.StringVar(&o.ssh, "ssh", "ssh", "reach the hosts with `COMMAND`, such as 'ssh -p 2222'")
	flags.FuncP("export", "x", "give all ranks a variable, as `NAME` or NAME=VALUE; may be repeated", o.export)
	flags.Func("bind", "bind ranks to `WHAT`: cores, an even share for each, or none (default cores)", o.setBind)
	flags.BoolVar(&o.tagOutput, "tag-output", false, "start each line of output with its rank")
	for _, setting := range config.Table() {
		flag := flags.VarPF(settingFlag{setting, &o.environ}, setting.Flag, "", fmt.Sprintf("%s [%s]", setting.Help, setting.Variable))
		if setting.Switch {
			flag.NoOptDefVal = "true"
		}
	}
	flags.BoolVarP(&o.help, "help", "h", false, "print this help")
	flags.BoolVar(&o.version, "version", false, "print the version")
	return flags
}

func (o *options) setRanks(text string) (err error) {
	if o.ranks, err = strconv.Atoi(text); err != nil || o.ranks < 1 || o.ranks > bootstrap.MaxJobRanks {
		return fmt.Errorf("want a number of ranks from 1 to %d", bootstrap.MaxJobRanks)
	}
	return nil
}

func (o *options) setBind(text string) error {
	what := strings.ToLower(strings.TrimSpace(text))
	if what != "cores" && what != "none" {
		return errors.New("want cores or none")
	}
	o.bind = what == "cores"
	return nil
}

// settingFlag is a pflag.Value that turns a setting's flag into its variable.
type settingFlag struct {
	setting config.Setting
	environ *[]string
}

func (f settingFlag) Type() string   { return cmp.Or(f.setting.Arg, "bool") }
func (f settingFlag) String() string { return f.setting.Format(config.Defaults()) }

func (f settingFlag) Set(text string) error {
	var s config.Settings
	if err := f.setting.Set(&s, text); err != nil {
		return err
	}
	*f.environ = append(*f.environ, f.setting.Variable+"="+f.setting.Format(s))
	return nil
}

func helpText() string {
	return `Usage: gorun -n N [flags] PROGRAM [arguments]
       gorun --hosts LIST | --hostfile FILE [flags] PROGRAM [arguments]

Runs N copies of PROGRAM as the ranks of one job. PROGRAM is an executable, or a
Go package or .go files, which are built first. What follows it is its own.

  gorun -n 4 ./solver -steps 100
  gorun -n 2 --gpus 0,2 --tag-output ./examples/heat
  gorun --hosts a:4,b:4 --copy -x OMP_NUM_THREADS ./solver

Flags:
` + new(options).flagSet().FlagUsagesWrapped(88) + `
A flag wins over its [variable], and an option in the program's code over both.
Other hosts get these settings, the variables of -x and the working directory.

Rank 0 gets standard input, and every rank gets gorun's signals. If a rank fails,
gorun ends the others and exits with its status. Its own statuses are 2 for bad
usage, 126 for a program that cannot run, and 127 for one that is missing.
`
}
