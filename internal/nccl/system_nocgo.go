//go:build !cgo

package nccl

import "fmt"

func load(library string) (Library, error) {
	return nil, fmt.Errorf("a program built with CGO_ENABLED=0 cannot load %s", library)
}
