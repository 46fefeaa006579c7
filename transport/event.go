package transport

// Event is a CUevent that has been recorded. Zero stands for none.
type Event uintptr

// Follower is implemented by an Offload that makes its own stream wait for the
// program's. It gets a call at once, where others get it when the buffers are
// ready, and its work on them must follow the events in [Call.After].
type Follower interface {
	Offload
	FollowsEvents()
}

// Queued is implemented by a Task that ends with work on this rank's GPU, so that
// the program's streams can follow that work before it has finished.
type Queued interface {
	Task
	// Event returns an event behind all that anybody still does to this rank's
	// buffers for the task, or 0 while there is none. It need last only until
	// the next Poll. From then on the task may fail, but not decline.
	Event() Event
}
