package topo

import "fmt"

// Report describes the GPUs of one host.
type Report struct {
	Driver string // such as "580.65.06"
	GPUs   []GPU  // in NVML's order, which need not be CUDA's
	// Links[i][j] leads from GPUs[i] to GPUs[j]. The diagonal is all zeros.
	Links [][]Link
}

// Find returns the index of a GPU, or -1. CUDA names a MIG instance by a UUID of
// its own, which is not found.
func (r Report) Find(uuid [16]byte) int {
	for i := range r.GPUs {
		if r.GPUs[i].UUID == uuid {
			return i
		}
	}
	return -1
}

// GPU is one physical device. What NVML would not tell is left zero.
type GPU struct {
	UUID        [16]byte // as CUDA gives it
	Name        string
	PCIBusID    string // as CUDA gives it, such as "0000:3B:00.0"
	Memory      uint64 // bytes
	NUMANode    int    // of the nearest host memory, or -1
	ComputeMode ComputeMode
	MIG         bool
	Problems    []string // empty if it is healthy
}

// ComputeMode says how many processes may use a GPU.
type ComputeMode string

// The compute modes.
const (
	Shared     ComputeMode = "shared"
	Exclusive  ComputeMode = "exclusive"
	Prohibited ComputeMode = "prohibited"
)

// Path is the best route between two GPUs. A greater one is nearer.
type Path int

// The paths.
const (
	UnknownPath  Path = iota
	AcrossNUMA        // PCIe, and the interconnect between NUMA nodes
	WithinNUMA        // PCIe, between the host bridges of one NUMA node
	HostBridge        // PCIe, through one host bridge
	PCIeSwitches      // PCIe, through several switches
	PCIeSwitch        // PCIe, through at most one switch
	NVSwitch          // NVLink, by switch
	NVLink            // NVLink, directly
)

func (p Path) String() string {
	switch p {
	case AcrossNUMA:
		return "PCIe across NUMA nodes"
	case WithinNUMA:
		return "PCIe within a NUMA node"
	case HostBridge:
		return "PCIe by one host bridge"
	case PCIeSwitches:
		return "PCIe by several switches"
	case PCIeSwitch:
		return "PCIe by one switch"
	case NVSwitch:
		return "NVLink by switch"
	case NVLink:
		return "NVLink"
	default:
		return "unknown"
	}
}

// Link is how one GPU reaches another.
type Link struct {
	Path Path
	// The NVLinks that are up. Those to a switch are shared by all of a GPU's peers.
	Count       int
	Read, Write bool // whether the first GPU can do so to the second's memory
}

func (l Link) String() string {
	if l.Count == 0 {
		return l.Path.String()
	}
	return fmt.Sprintf("%d x %s", l.Count, l.Path)
}
