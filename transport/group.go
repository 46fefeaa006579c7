package transport

// Group is the set of ranks that a collective runs on. Its members are numbered
// from 0. All calls on one group carry the same value, which can key a map.
type Group interface {
	Rank() int
	Size() int
	// Peer returns a member's rank in the job, which is how [Env] and the other
	// roles know it.
	Peer(rank int) int
	// Machines returns how many machines the members are on.
	Machines() int
	// ID is the same on all members, and 0 for the group of all ranks that a job
	// starts with. IDs are small: once member 0 has retired a group (see
	// [Keeper]), a new one may get its ID.
	ID() int
	// Nest starts a collective on host buffers as a step of the running one,
	// which touches no peer's memory until that step is done.
	Nest(c Call) Task
	// Err is not nil once the collective has to be given up. A task checks it
	// whenever it would wait for a peer, and ends with it.
	Err() error
	// Expose records that peers may from now on reach this rank's buffers. If
	// the collective is given up, the engine then waits for them to stop.
	Expose()
	// Gone lists the members that have closed the group, or have left the job.
	Gone() []int
	// Lost returns the error for a member that was gone when it was needed.
	Lost(rank int) error
}

// Keeper is implemented by an Offload that keeps something for a Group from one
// call to the next. It hears of every group that is closed before the transport
// is, also of those that it has never seen.
type Keeper interface {
	// Leave reports that this rank has run its last collective on g. Closing
	// the group waits for the task, which may be nil.
	Leave(g Group) Task
	// Retire follows once all the other members are gone too.
	Retire(g Group)
}
