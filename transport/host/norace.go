//go:build !race

package host

func raceRelease(int) {}

func raceAcquire(int) {}
