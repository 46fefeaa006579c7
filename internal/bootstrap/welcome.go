package bootstrap

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/gorun-hpc/gorun/internal/auth"
)

// maxWelcomeBytes has room for a job whose ranks are placed at random.
const maxWelcomeBytes = 8 * MaxJobRanks

// keyFrom returns the Job.Secret of ranks that were given secret.
func keyFrom(secret string) [32]byte { return sha256.Sum256([]byte(secret)) }

// prove returns a rank's answer to a Hub's challenge.
func prove(key [32]byte, challenge []byte) []byte {
	proof := auth.NewKey(key[:]).MAC([]byte("gorun hub"), challenge)
	return proof[:]
}

// appendMachines appends each rank's machine, as runs of equal steps from one
// rank's to the next's. Ranks dealt in blocks or in turn both make long runs.
func appendMachines(b []byte, machines []int) []byte {
	for previous := 0; len(machines) > 0; {
		step, run := machines[0]-previous, 0
		for ; run < len(machines) && machines[run]-previous == step; run++ {
			previous = machines[run]
		}
		b = binary.AppendUvarint(binary.AppendVarint(b, int64(step)), uint64(run))
		machines = machines[run:]
	}
	return b
}

func welcomeFrame(rank int, machines []byte) frame {
	return frame{kindWelcome, append(binary.AppendUvarint(nil, uint64(rank)), machines...)}
}

// welcome undoes welcomeFrame and appendMachines.
func (f frame) welcome() (rank int, machines []int, err error) {
	const malformed = protocolError("a malformed welcome")
	named, n := binary.Uvarint(f.body)
	if n <= 0 {
		return 0, nil, malformed
	}
	for b, machine := f.body[n:], int64(0); len(b) > 0; {
		step, n := binary.Varint(b)
		if n <= 0 {
			return 0, nil, malformed
		}
		run, m := binary.Uvarint(b[n:])
		if m <= 0 || run > uint64(MaxJobRanks-len(machines)) {
			return 0, nil, malformed
		}
		for range run {
			if machine += step; machine < 0 || machine >= MaxJobRanks {
				return 0, nil, malformed
			}
			machines = append(machines, int(machine))
		}
		b = b[n+m:]
	}
	if named >= uint64(len(machines)) {
		return 0, nil, malformed
	}
	return int(named), machines, nil
}
