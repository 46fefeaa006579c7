package cuda

import (
	"errors"
	"fmt"
)

// ErrNoGPU is matched by every error of System.
var ErrNoGPU = errors.New("no GPU")

// Code is a CUresult other than success.
type Code uint32

// The codes that a caller may act on or a user may meet.
const (
	ErrInvalidValue          Code = 1
	ErrOutOfMemory           Code = 2
	ErrDeinitialized         Code = 4
	ErrStubLibrary           Code = 34
	ErrDeviceUnavailable     Code = 46
	ErrNoDevice              Code = 100
	ErrInvalidDevice         Code = 101
	ErrInvalidImage          Code = 200
	ErrInvalidContext        Code = 201
	ErrMapFailed             Code = 205
	ErrAlreadyMapped         Code = 208
	ErrNoBinaryForGPU        Code = 209
	ErrECCUncorrectable      Code = 214
	ErrPeerAccessUnsupported Code = 217
	ErrInvalidPTX            Code = 218
	ErrJITCompilerNotFound   Code = 221
	ErrUnsupportedPTXVersion Code = 222
	ErrOperatingSystem       Code = 304
	ErrInvalidHandle         Code = 400
	ErrNotFound              Code = 500
	ErrIllegalAddress        Code = 700
	ErrLaunchOutOfResources  Code = 701
	ErrLaunchTimeout         Code = 702
	ErrMisalignedAddress     Code = 716
	ErrLaunchFailed          Code = 719
	ErrNotSupported          Code = 801
	ErrSystemNotReady        Code = 802
	ErrSystemDriverMismatch  Code = 803
	ErrUnknown               Code = 999

	// notReady is how a query says no.
	notReady Code = 600
)

var codeNames = map[Code]string{
	ErrInvalidValue:          "CUDA_ERROR_INVALID_VALUE",
	ErrOutOfMemory:           "CUDA_ERROR_OUT_OF_MEMORY",
	ErrDeinitialized:         "CUDA_ERROR_DEINITIALIZED",
	ErrStubLibrary:           "CUDA_ERROR_STUB_LIBRARY",
	ErrDeviceUnavailable:     "CUDA_ERROR_DEVICE_UNAVAILABLE",
	ErrNoDevice:              "CUDA_ERROR_NO_DEVICE",
	ErrInvalidDevice:         "CUDA_ERROR_INVALID_DEVICE",
	ErrInvalidImage:          "CUDA_ERROR_INVALID_IMAGE",
	ErrInvalidContext:        "CUDA_ERROR_INVALID_CONTEXT",
	ErrMapFailed:             "CUDA_ERROR_MAP_FAILED",
	ErrAlreadyMapped:         "CUDA_ERROR_ALREADY_MAPPED",
	ErrNoBinaryForGPU:        "CUDA_ERROR_NO_BINARY_FOR_GPU",
	ErrECCUncorrectable:      "CUDA_ERROR_ECC_UNCORRECTABLE",
	ErrPeerAccessUnsupported: "CUDA_ERROR_PEER_ACCESS_UNSUPPORTED",
	ErrInvalidPTX:            "CUDA_ERROR_INVALID_PTX",
	ErrJITCompilerNotFound:   "CUDA_ERROR_JIT_COMPILER_NOT_FOUND",
	ErrUnsupportedPTXVersion: "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
	ErrOperatingSystem:       "CUDA_ERROR_OPERATING_SYSTEM",
	ErrInvalidHandle:         "CUDA_ERROR_INVALID_HANDLE",
	ErrNotFound:              "CUDA_ERROR_NOT_FOUND",
	ErrIllegalAddress:        "CUDA_ERROR_ILLEGAL_ADDRESS",
	ErrLaunchOutOfResources:  "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES",
	ErrLaunchTimeout:         "CUDA_ERROR_LAUNCH_TIMEOUT",
	ErrMisalignedAddress:     "CUDA_ERROR_MISALIGNED_ADDRESS",
	ErrLaunchFailed:          "CUDA_ERROR_LAUNCH_FAILED",
	ErrNotSupported:          "CUDA_ERROR_NOT_SUPPORTED",
	ErrSystemNotReady:        "CUDA_ERROR_SYSTEM_NOT_READY",
	ErrSystemDriverMismatch:  "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
	ErrUnknown:               "CUDA_ERROR_UNKNOWN",
	notReady:                 "CUDA_ERROR_NOT_READY",
}

// Error returns c's name in cuda.h, which is what a user will search for.
func (c Code) Error() string {
	if name, ok := codeNames[c]; ok {
		return name
	}
	return fmt.Sprintf("CUDA error %d", uint32(c))
}
