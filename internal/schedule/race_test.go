//go:build race

package schedule

// Nothing here is concurrent, so the race detector would only slow the sweeps down.
const brief = true
