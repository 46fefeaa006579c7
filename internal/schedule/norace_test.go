//go:build !race

package schedule

const brief = false
