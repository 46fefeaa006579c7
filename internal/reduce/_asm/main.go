// Command _asm generates the amd64 kernels of package reduce, and the Go that
// chooses among them. It is a module of its own so that avo stays out of users'
// builds. Run it with go generate in the parent directory.
package main

import (
	"flag"
	"log"

	"github.com/mmcloughlin/avo/build"
)

const constraint = "!purego"

func main() {
	dispatchPath := flag.String("dispatch", "", "write the Go that chooses a kernel to this `file`")
	flag.Parse()

	sets := []kernelSet{{avx2, avx2Kernels}, {avx512, avx512Kernels}}
	build.ConstraintExpr(constraint)
	for _, set := range sets {
		for _, k := range set.kernels {
			emitKernel(set.isa, k)
		}
	}
	build.Generate()
	if err := writeDispatch(*dispatchPath, sets); err != nil {
		log.Fatal(err)
	}
}
