//go:build !cgo

package cudatest

import "github.com/gorun-hpc/gorun/internal/cuda"

func systemForeign() (Foreign, error) { return nil, cuda.ErrNoGPU }
