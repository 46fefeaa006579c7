package ipccache_test

import (
	"fmt"

	"github.com/gorun-hpc/gorun/ipccache"
)

func Example() {
	type pointer uint64
	cache := ipccache.New(ipccache.Limits{Entries: 8, Bytes: 64 << 20}, func(name string, _ pointer) {
		fmt.Println("close", name)
	})

	transfer := func(name string, bytes int64) {
		items := []ipccache.Item[string]{{Key: name, Bytes: bytes}}
		var mapped [1]pointer
		err := cache.Acquire(items, mapped[:], func(i int) (pointer, error) {
			fmt.Println("open", items[i].Key)
			return 0x7f0000000000, nil // from cuIpcOpenMemHandle
		})
		if err != nil {
			fmt.Printf("bounce %s: %v\n", name, err)
			return
		}
		defer cache.Release(items)
		fmt.Println("copy", name) // from mapped[0]
	}
	transfer("halo", 40<<20)
	transfer("halo", 40<<20)
	transfer("model", 1<<30)
	transfer("gradient", 40<<20)
	cache.Drop(func(string) bool { return true })

	// Output:
	// open halo
	// copy halo
	// copy halo
	// bounce model: ipccache: no room
	// close halo
	// open gradient
	// copy gradient
	// close gradient
}
