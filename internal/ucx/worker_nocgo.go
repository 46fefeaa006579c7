//go:build !cgo

package ucx

import "errors"

// Without cgo there are no values of these types.
type (
	// Endpoint is a connection to a Worker.
	Endpoint struct{}
	// Offer is a transfer that waits at its sender.
	Offer struct{}
	// Region is memory that UCX may use.
	Region struct{}
	// Message is a message that has arrived.
	Message struct {
		Header  *Header
		Payload []byte
	}
)

// Open returns an error.
func Open(Options) (Worker, error) {
	return nil, errors.New("a program built with CGO_ENABLED=0 cannot load libucp")
}
