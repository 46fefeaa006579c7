package engine

import (
	"sync"

	"github.com/gorun-hpc/gorun/internal/elem"
)

// temps holds the scratch memory of collectives, which the collector takes back once it lies idle.
var temps = sync.Pool{New: func() any { return new([]byte) }}

// getTemp returns at least size bytes that are aligned for any element. They go back to temps.
func getTemp(size int) *[]byte {
	temp, _ := temps.Get().(*[]byte)
	if len(*temp) < size {
		*temp = elem.Bytes(make([]uint64, (size+7)/8))
	}
	return temp
}
