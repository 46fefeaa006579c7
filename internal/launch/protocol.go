package launch

import (
	"errors"
	"fmt"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
)

// A connection to a host starts with text: see login. Once the agent has greeted, it
// is a mux.Session. On its control stream, in gob, the supervisor sends a plan and
// then orders, and the agent sends reports.
const (
	protocolVersion = 1
	agentGreeting   = "gorun-agent " // and identity, on a line; the same in every version
)

// An agent reports every pulse, and is given up after silentPulses without. Only by
// writing does its own host learn that the supervisor's has vanished.
const (
	pulse        = 10 * time.Second
	silentPulses = 6
)

const (
	controlStream = iota
	programStream // the executable, under Job.Copy
	stdinStream
	firstRankStream

	streamsPerRank = 3
	maxStreams     = firstRankStream + streamsPerRank*bootstrap.MaxRanks
)

func hubStream(localRank int) int { return firstRankStream + streamsPerRank*localRank }

func outputStream(localRank int, which output) int { return hubStream(localRank) + 1 + int(which) }

// Version returns the release that this executable was built from.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// identity is what a supervisor and its agents must have in common.
func identity() string { return fmt.Sprintf("%s, protocol %d", Version(), protocolVersion) }

// A plan is a host's part of a Job.
type plan struct {
	Seats        []bootstrap.Seat // of a run of ranks
	Path, Dir    string
	Args, Env    []string
	Bind, Copy   bool
	Grace, Pulse time.Duration
}

// An order is a signal for the ranks. The first has none, and starts them.
type order struct{ Signal syscall.Signal }

type news uint8

const (
	alive    news = iota // nothing new
	ready                // to start the ranks
	exited               // LocalRank has, with Status
	finished             // every rank has exited, and all their output is sent
	gaveUp               // because of Trouble
)

type report struct {
	News      news
	LocalRank int
	Status    syscall.WaitStatus
	Trouble   trouble
}

// A trouble is an agent's error, with what decides gorun's exit status.
type trouble struct {
	Text     string
	Program  string // the Name of a ProgramError
	NotFound bool
}

func troubleOf(err error) trouble {
	if unfit, ok := errors.AsType[*ProgramError](err); ok {
		return trouble{unfit.Err.Error(), unfit.Name, errors.Is(err, ErrNotFound)}
	}
	return trouble{Text: err.Error()}
}

func (t trouble) Error() string        { return t.Text }
func (t trouble) Is(target error) bool { return t.NotFound && target == ErrNotFound }

// restored undoes troubleOf.
func (t trouble) restored() error {
	if t.Program != "" {
		return &ProgramError{t.Program, t}
	}
	return t
}
