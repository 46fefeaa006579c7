package cuda

import (
	"fmt"
	"sync"
)

// System returns the machine's driver, which it loads and initializes once.
// That creates no context. The error matches ErrNoGPU and gives the reason.
func System() (Driver, error) { return loadOnce() }

var loadOnce = sync.OnceValues(func() (Driver, error) {
	driver, err := load("libcuda.so.1")
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoGPU, err)
	}
	return driver, nil
})
