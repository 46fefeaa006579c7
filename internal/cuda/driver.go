// Package cuda is the only package that calls the CUDA driver. It opens the
// driver at run time, so one binary runs with or without a GPU.
package cuda

// Handles of the driver's objects.
type (
	// Ptr is a CUdeviceptr.
	Ptr uintptr
	// Stream is a CUstream. Zero is the legacy stream of the context in use.
	Stream uintptr
	// Event is a CUevent.
	Event uintptr
	// Context is a CUcontext.
	Context uintptr
	// Module is a CUmodule.
	Module uintptr
	// Function is a CUfunction.
	Function uintptr
)

// The streams that every context has, besides 0.
const (
	// LegacyStream is another name for stream 0.
	LegacyStream Stream = 1
	// PerThreadStream names a different stream on each OS thread.
	PerThreadStream Stream = 2
)

// UUID identifies a device across processes, which ordinals do not.
type UUID [16]byte

// BufferID identifies an allocation. A process never reuses one, as it does addresses.
type BufferID uint64

// IPCHandle lets another process map an allocation.
type IPCHandle [64]byte

// Dim is the extent of a grid or of a block.
type Dim struct{ X, Y, Z int }

// Allocation describes the device or managed memory that a pointer lies in.
type Allocation struct {
	Base       Ptr
	Size       int
	ID         BufferID
	Ordinal    int
	Context    Context // zero for pool and VMM memory, which no context owns
	Exportable bool    // ExportMemory accepts it

	// Reserved marks VMM memory, which Free does not take. Base and Size are then
	// those of a reservation that may have holes; the other fields describe the
	// piece that is mapped at the pointer.
	Reserved bool
	// BackedEnd is the end of that piece, or else of the allocation.
	BackedEnd Ptr
}

// Driver is one process's view of the driver: the real one, or a simulated one
// in tests. Every method may be called from any goroutine: it makes its Context
// current for the call and leaves the thread's own current context as it was.
// A failure reported by the driver matches its Code under errors.Is.
type Driver interface {
	Devices
	Memory
	Streams
	Kernels
}

// Devices finds devices and their primary contexts.
type Devices interface {
	DeviceCount() (int, error)
	// Identify creates no context.
	Identify(ordinal int) (name string, id UUID, err error)
	RetainPrimary(ordinal int) (Context, error)
}

// Memory allocates and shares memory.
type Memory interface {
	Alloc(c Context, bytes int) (Ptr, error)
	Free(c Context, p Ptr) error
	MemInfo(c Context) (free, total int64, err error)
	// Lookup needs no context. It reports false for anything but live device or
	// managed memory, and so for a hole in a reservation.
	Lookup(p Ptr) (Allocation, bool, error)
	// AllocPinned returns page-locked host memory, which the collector ignores.
	AllocPinned(c Context, bytes int) ([]byte, error)
	FreePinned(c Context, b []byte) error
	// ExportMemory takes the base of an allocation. A small allocation may get
	// the handle of a freed one, so only a BufferID tells them apart.
	ExportMemory(c Context, base Ptr) (IPCHandle, error)
	// OpenMemory refuses a handle that this process exported. It counts repeated
	// opens of a handle, which give one pointer. It may fail with ErrAlreadyMapped
	// while freed memory at overlapping addresses of the owner is still mapped.
	OpenMemory(c Context, h IPCHandle) (Ptr, error)
	CloseMemory(c Context, p Ptr) error
}

// Streams queues work and reports on it.
type Streams interface {
	// NewStream makes a stream that is not ordered with the legacy stream.
	NewStream(c Context) (Stream, error)
	DestroyStream(c Context, s Stream) error
	// StreamContext returns the context that s was made in, which is c for the
	// legacy stream. Every other method needs the context of its stream.
	StreamContext(c Context, s Stream) (Context, error)
	StreamIdle(c Context, s Stream) (bool, error)
	SyncStream(c Context, s Stream) error

	NewEvent(c Context) (Event, error)
	DestroyEvent(c Context, e Event) error
	RecordEvent(c Context, e Event, s Stream) error
	// WaitEvent holds later work on s back until e's latest record is reached. e
	// may be from another context, and may be recorded again or destroyed at once.
	WaitEvent(c Context, s Stream, e Event) error
	// EventDone reports true for an event that was never recorded.
	EventDone(c Context, e Event) (bool, error)

	// Copy, Fill, CopyToPinned and CopyFromPinned only queue their work. The last two
	// also take pageable memory that is not on the Go heap, and may then wait for s.
	Copy(c Context, dst, src Ptr, bytes int, s Stream) error
	Fill(c Context, dst Ptr, value byte, bytes int, s Stream) error
	CopyToPinned(c Context, dst []byte, src Ptr, s Stream) error
	CopyFromPinned(c Context, dst Ptr, src []byte, s Stream) error
	// Upload and Download take any host memory. They run on the legacy stream
	// and have finished when they return.
	Upload(c Context, dst Ptr, src []byte) error
	Download(c Context, dst []byte, src Ptr) error
}

// Kernels loads and launches PTX.
type Kernels interface {
	LoadModule(c Context, ptx string) (Module, error)
	UnloadModule(c Context, m Module) error
	Function(c Context, m Module, name string) (Function, error)
	// Launch takes the kernel's parameters laid out as a C struct.
	Launch(c Context, f Function, grid, block Dim, s Stream, params []byte) error
}
