//go:build race

package ranktest

// Racing reports whether the race detector is on. It slows ranks down tenfold, so
// sweeps then leave out the cases that add no concurrency of their own.
const Racing = true
