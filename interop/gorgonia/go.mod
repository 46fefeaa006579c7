module github.com/gorun-hpc/gorun/interop/gorgonia

go 1.26.0

require (
	github.com/gorun-hpc/gorun v0.0.0
	gorgonia.org/cu v0.9.6
)

require (
	github.com/google/uuid v1.1.1 // indirect
	github.com/pkg/errors v0.9.1 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/gorun-hpc/gorun => ../..
