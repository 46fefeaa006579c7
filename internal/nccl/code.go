package nccl

import "fmt"

// Code is an ncclResult_t other than success.
type Code uint32

// The codes.
const (
	ErrUnhandledCUDA   Code = 1
	ErrSystem          Code = 2
	ErrInternal        Code = 3
	ErrInvalidArgument Code = 4
	ErrInvalidUsage    Code = 5
	ErrRemote          Code = 6

	// inProgress is how a communicator says that it is not ready.
	inProgress Code = 7
)

var codeNames = map[Code]string{
	ErrUnhandledCUDA:   "ncclUnhandledCudaError",
	ErrSystem:          "ncclSystemError",
	ErrInternal:        "ncclInternalError",
	ErrInvalidArgument: "ncclInvalidArgument",
	ErrInvalidUsage:    "ncclInvalidUsage",
	ErrRemote:          "ncclRemoteError",
	inProgress:         "ncclInProgress",
}

// Error returns c's name in nccl.h, which is what a user will search for.
func (c Code) Error() string {
	if name, ok := codeNames[c]; ok {
		return name
	}
	return fmt.Sprintf("NCCL error %d", uint32(c))
}
