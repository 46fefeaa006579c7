//go:build !race

package ranktest

// Racing reports whether the race detector is on.
const Racing = false
