// Package collective passes messages between the ranks of a parallel program,
// from host or GPU memory.
//
// A program calls [Main] or [Init] to get its [Comm], and is started with
//
//	gorun -n 4 ./program
//
// [Run] runs the ranks as goroutines of one process.
//
// # Rules
//
// Messages between two ranks match in the order they were sent. A receive may be
// larger than its message. Send may block until its message is matched. A Comm
// may be used from many goroutines, but all ranks must issue its collectives in
// the same order.
//
// A buffer belongs to the library from the start of an operation until the call,
// or Wait, returns, or Test or Done says that it is over. By then no live peer or
// GPU can touch it, whether or not the operation failed.
//
// An operation on a device buffer starts after the work already queued on the
// buffer's stream, and is complete on the device when it returns. [Request.WaitOn]
// orders a stream after it without waiting for that.
//
// # Contexts
//
// When the context of a blocking call, of Wait or of Waitall ends, the operation
// is cancelled: a message that has not been matched is withdrawn, one that has is
// finished, and a collective revokes its Comm on every rank. [Request.Cancel] does
// the same. The contexts of Waitany, WaitOn, Probe and Claim end only the wait.
package collective
