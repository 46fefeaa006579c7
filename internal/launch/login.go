package launch

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/mux"
)

// loginLimit is how long a host may take over each step before its ranks start,
// copying aside.
const loginLimit = 30 * time.Second

// The scripts pass through the user's login shell, which may be csh or fish, so each
// is one constant line with no ', ! or \. Both greet before they read, since a login
// script may print, and may eat what was sent early.
const (
	shellGreeting = "gorun-shell " // and the kind of machine, on a line
	greet         = `echo; echo "` + shellGreeting + `$(uname -sm)"; `

	// findAgent reads the path that gorun has on the supervisor's machine.
	findAgent = greet + `IFS= read -r path || exit; ` +
		`[ -x "$path" ] && exec "$path" ` + AgentArg + `; command -v gorun >/dev/null && exec gorun ` + AgentArg + `; ` +
		`echo "gorun is neither at $path nor in PATH" >&2; exit 127`

	// copyAgent reads a size and an executable. Nothing follows until the agent has
	// greeted, so head cannot read too far. The shell outlives the agent, however it ends.
	copyAgent = greet + `read -r size || exit; dir=$(mktemp -d "${TMPDIR:-/tmp}/gorun.XXXXXX") || exit; ` +
		`clean() { rm -rf "$dir"; }; trap clean EXIT; trap exit HUP INT TERM PIPE; ` +
		`head -c "$size" >"$dir/gorun" && [ "$(wc -c <"$dir/gorun")" -eq "$size" ] && ` +
		`chmod 700 "$dir/gorun" && "$dir/gorun" ` + AgentArg
)

func loginScript(job Job) string {
	if job.Copy {
		return copyAgent
	}
	return findAgent
}

// login sees loginScript through, and returns the session with the agent.
func (s *ssh) login(job Job) (*mux.Session, error) {
	out := bufio.NewReader(s.out)
	machine, err := s.await(out, shellGreeting, job.loginLimit)
	if err != nil {
		return nil, fmt.Errorf("cannot log in: %w", s.explain(err))
	}
	s.loggedIn.Store(true)

	stage, send := "cannot start gorun there (install this version, or use --copy)", s.sendAgentPath
	if job.Copy {
		if ours := kindOfMachine(); machine != ours {
			return nil, fmt.Errorf("cannot copy programs for %s to %s", ours, machine)
		}
		stage, send = "cannot copy gorun to $TMPDIR or /tmp there and run it", s.sendAgent
	}
	var theirs string
	if err = send(); err == nil {
		theirs, err = s.await(out, agentGreeting, job.loginLimit)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", stage, s.explain(err))
	case theirs != identity():
		return nil, fmt.Errorf("gorun there is %s, and here %s: install the same, or use --copy", theirs, identity())
	}
	return mux.New(out, s.in, maxStreams), nil
}

// await skips to greeting, and returns the rest of its line.
func (s *ssh) await(out *bufio.Reader, greeting string, limit time.Duration) (string, error) {
	_ = s.out.SetReadDeadline(time.Now().Add(limit)) // it fails only after hangUp, and so does reading
	defer func() { _ = s.out.SetReadDeadline(time.Time{}) }()
	for {
		line, err := out.ReadSlice('\n')
		if rest, found := bytes.CutPrefix(line, []byte(greeting)); found && err == nil {
			return string(bytes.TrimSpace(rest)), nil
		}
		_, _ = s.said.Write(line)
		switch {
		case err == nil, errors.Is(err, bufio.ErrBufferFull):
		case errors.Is(err, io.EOF):
			return "", mux.ErrEnded
		case errors.Is(err, os.ErrDeadlineExceeded):
			return "", fmt.Errorf("no answer in %v (does a login script wait for input?)", limit)
		default:
			return "", err
		}
	}
}

func (s *ssh) sendAgentPath() error {
	path, err := os.Executable()
	if err == nil {
		_, err = fmt.Fprintln(s.in, strings.ReplaceAll(path, "\n", "?")) // the script reads one line
	}
	return err
}

func (s *ssh) sendAgent() error {
	self, err := os.Open("/proc/self/exe") // even if its file has been replaced
	if err != nil {
		return err
	}
	defer func() { _ = self.Close() }()
	info, err := self.Stat()
	if err == nil {
		_, err = io.Copy(s.in, io.MultiReader(strings.NewReader(fmt.Sprintln(info.Size())), self))
	}
	return err
}

// kindOfMachine returns what uname -sm prints.
func kindOfMachine() string {
	var u unix.Utsname
	_ = unix.Uname(&u) // cannot fail with a good address
	return unix.ByteSliceToString(u.Sysname[:]) + " " + unix.ByteSliceToString(u.Machine[:])
}
