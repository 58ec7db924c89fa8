package topo

import (
	"os"
	"strconv"
	"strings"
)

// NUMANodeOf returns the node of a PCI device, or -1. Unlike Survey, it is quick enough for start-up.
func NUMANodeOf(busID string) int {
	text, _ := os.ReadFile("/sys/bus/pci/devices/" + strings.ToLower(busID) + "/numa_node")
	node, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return -1
	}
	return node
}
