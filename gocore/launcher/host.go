package launcher

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"dfccl/gocore/rendezvous"
)

// Host returns a string that is equal for two processes exactly when they can meet at
// address: they share a kernel and a user, and its directory or else a network namespace.
func Host(address rendezvous.Address) (string, error) {
	kernel, err := os.Hostname()
	if id, noID := os.ReadFile("/proc/sys/kernel/random/boot_id"); noID == nil {
		kernel = strings.TrimSpace(string(id))
	} else if err != nil {
		return "", err
	}
	var reach unix.Stat_t
	if address.Dir == "" {
		// Without /proc, a kernel's namespaces all count as one.
		_ = unix.Stat("/proc/self/ns/net", &reach)
	} else if err := unix.Stat(address.Dir, &reach); err != nil {
		return "", fmt.Errorf("rendezvous directory %s: %w", address.Dir, err)
	}
	return fmt.Sprintf("%s %d %x:%x", kernel, os.Geteuid(), reach.Dev, reach.Ino), nil
}
