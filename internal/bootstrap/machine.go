package bootstrap

import (
	"crypto/sha256"
	"fmt"
	"os"
)

// A machineID is the same for processes that can share memory through /proc.
type machineID [sha256.Size]byte

// thisMachine takes containers on one kernel for different machines, unless they
// share their processes, users and network.
func thisMachine() (machineID, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return machineID{}, err
	}
	host, err := os.Hostname()
	if err != nil {
		return machineID{}, err
	}
	facts := fmt.Appendln(boot, host, os.Geteuid(), os.Getegid())
	for _, kind := range []string{"pid", "user", "net"} {
		namespace, _ := os.Readlink("/proc/self/ns/" + kind) // a kernel may be built without the kind
		facts = fmt.Appendln(facts, namespace)
	}
	return sha256.Sum256(facts), nil
}

// numberMachines numbers the machines of the ranks in the order of their first ranks.
func numberMachines(ids []machineID) []int {
	numbers, machines := map[machineID]int{}, make([]int, len(ids))
	for rank, id := range ids {
		if _, known := numbers[id]; !known {
			numbers[id] = len(numbers)
		}
		machines[rank] = numbers[id]
	}
	return machines
}
