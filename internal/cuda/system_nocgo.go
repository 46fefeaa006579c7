//go:build !cgo

package cuda

import "fmt"

func load(library string) (Driver, error) {
	return nil, fmt.Errorf("a program built with CGO_ENABLED=0 cannot load %s", library)
}
