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
	// ID is the same on the members that share a machine, and tells the group
	// from any other that has the same first member there. IDs are small: once
	// that member has retired a group (see [Retirer]), a new one may get its ID.
	ID() int
	// Nest starts a collective on host buffers as a step of the running one,
	// which touches no peer's memory until that step is done.
	Nest(c Call) Task
	// Err is not nil once the collective has to be given up. A task checks it
	// whenever it would wait for a peer, and ends with it.
	Err() error
	// Expose records that the members on this machine may from now on reach this
	// rank's buffers. If the collective is given up, the engine then waits for
	// them to stop.
	Expose()
	// Gone lists the members that are known to have closed the group or left the
	// job. Only those that leave the job from this machine are sure to show, so a
	// task meets the others in Nest before it waits for them in any other way.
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
}

// Retirer is implemented by a Keeper whose ends on a machine share something
// that they find by a Group's ID.
type Retirer interface {
	Keeper
	// Retire reports whether a new group may get g's ID. It is called on the
	// first of g's members on each machine, now and then after Leave, until all
	// Retirers agree.
	Retire(g Group) bool
}
