//go:build !amd64 || purego

package reduce

import "github.com/gorun-hpc/gorun/internal/elem"

const widest = plain

func (isa) foldVectors([]byte, [][]byte, elem.Type, elem.Op) int { return 0 }
