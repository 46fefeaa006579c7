package host

// The sizes at which the shared-memory transport changes method.
const (
	// eagerBytes is the largest message that is sent before it is matched.
	eagerBytes = 8 << 10
	// syscallBytes is the smallest message that is read with process_vm_readv.
	syscallBytes = 8 << 10
	// moveBytes is the most that a single copy does in one poll.
	moveBytes = 1 << 20

	// blockBytes is the most that a rank passes on in one round of a collective.
	blockBytes = 256 << 10
	// relayBytes is what it passes on when readers follow one round behind.
	relayBytes = 32 << 10
	// foldAllBytes is the most, over all ranks, that each of them reduces whole.
	foldAllBytes = 8 << 10
	// relayTerms is the most inputs that the last rank of a scan folds whole at any
	// size. Sharing the work out would have each rank read as much.
	relayTerms = 3
	// directBytes is the smallest block for which ranks spend a round on
	// learning each other's addresses.
	directBytes = 16 << 10
	// kernelShareBytes is the smallest for which they then copy through the kernel.
	kernelShareBytes = 32 << 10
	// foldBytes is what a reduction of mapped buffers folds at a time, so that
	// the result is still in the cache when it is copied to the other ranks.
	foldBytes = 32 << 10
)

// ringDataBytes returns the room for payloads in each ring: a power of two,
// smaller when there are many rings.
func ringDataBytes(ranks int) int {
	if ranks <= 16 {
		return 128 << 10
	}
	return 8 * eagerBytes
}
