package reach

import (
	"crypto/sha256"
	"errors"
	"os"
)

// A Stack names one network namespace of one running kernel. To ranks with the
// same, an address means the same.
type Stack [16]byte

// ThisStack returns the Stack of this process.
func ThisStack() (Stack, error) {
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, namespaceErr := os.Readlink("/proc/self/ns/net")
	sum := sha256.Sum256(append(boot, namespace...))
	return Stack(sum[:]), errors.Join(bootErr, namespaceErr)
}
