//go:build amd64 || arm64

package engine

// relax tells the CPU that this is a spin loop, which spares its other hardware thread.
func relax()
