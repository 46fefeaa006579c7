package bootstrap

import (
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// The variables that gorun gives a rank. The local ones are for wrapper scripts.
const (
	envRank      = "GORUN_RANK"
	envSize      = "GORUN_SIZE"
	envLocalRank = "GORUN_LOCAL_RANK"
	envLocalSize = "GORUN_LOCAL_SIZE"
	envSocket    = "GORUN_SOCKET"
	envSecret    = "GORUN_SECRET"
)

// The variables that matter under other launchers. docs/clusters.md describes them.
const (
	envLauncher   = "GORUN_LAUNCHER"
	envAddress    = "GORUN_ADDRESS"
	envSecretFile = "GORUN_SECRET_FILE"
	envTimeout    = "GORUN_JOIN_TIMEOUT"
	envJoined     = "GORUN_JOINED"
	envPMISocket  = "PMI_FD"
)

var launcherVariables = []string{envRank, envSize, envLocalRank, envLocalSize, envSocket}

func isSet(variable string) bool { return os.Getenv(variable) != "" }

func placeFromEnv() (p place, err error) {
	if missing := slices.IndexFunc(launcherVariables, func(v string) bool { return !isSet(v) }); missing >= 0 {
		return p, errs.Invalidf("%s=\"\": gorun sets it, and a wrapper must leave it alone", launcherVariables[missing])
	}
	if p.size, err = intFromEnv(envSize, 1, MaxJobRanks); err != nil {
		return p, err
	}
	p.secret = keyFrom(os.Getenv(envSecret))
	p.rank, err = intFromEnv(envRank, 0, p.size-1)
	return p, err
}

func intFromEnv(variable string, least, most int) (int, error) {
	text := os.Getenv(variable)
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, errs.Invalidf("%s=%q: want a whole number from %d to %d", variable, text, least, most)
	}
	return n, nil
}

// socketFromEnv returns the descriptor of the launcher's socket. It only looks
// at the descriptor.
func socketFromEnv() (int, error) {
	text := os.Getenv(envSocket)
	var ref socketRef
	if _, err := fmt.Sscanf(text, "%d:%d", &ref.fd, &ref.inode); err != nil || ref.String() != text {
		return 0, errs.Invalidf("%s=%q: want DESCRIPTOR:INODE, as gorun sets it", envSocket, text)
	}
	var stat unix.Stat_t
	if err := unix.Fstat(ref.fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK || stat.Ino != ref.inode {
		return 0, errs.Invalidf("%s=%q: descriptor %d is not gorun's socket: either a wrapper closed it, "+
			"or this process is the child of a rank (%s)", envSocket, text, ref.fd, howToRunAlone)
	}
	return ref.fd, nil
}
