package gpu

import "dfccl/gocore/plan"

// Link is a kind of path between two ranks' GPUs. Later ones are slower.
type Link int

// The links.
const (
	SameGPU Link = iota
	NVLink
	PCIe
	// AcrossHost joins two NUMA nodes, or passes through host memory.
	AcrossHost
)

// costsOf has rates that were fitted on one H200 under MPS. Those of links are about
// half of what their makers state, and have not been measured.
func costsOf(link Link, timeSliced bool, size int) plan.Costs {
	c := [...]plan.Costs{
		SameGPU:    {Hop: 2200, Memory: 1.0 / 900},
		NVLink:     {Hop: 2500, Link: 1.0 / 200},
		PCIe:       {Hop: 3000, Link: 1.0 / 16},
		AcrossHost: {Hop: 4000, Link: 1.0 / 8},
	}[link]
	c.Lane, c.EagerLane = 1.0/45, 1.0/30
	if timeSliced {
		c.Hop = 130_000 * float64(size) // Every rank has a turn.
	}
	return c
}
