package comm

import (
	"slices"

	"dfccl/gocore/cuda"
	"dfccl/gocore/gpu"
	"dfccl/gocore/topo"
)

// seating is where a rank's GPU is.
type seating struct {
	GPU    [16]byte
	MPS    bool
	NUMA   int
	Linked [][16]byte // The visible GPUs that NVLink joins it to.
}

func seatingOf(device cuda.Device) seating {
	s := seating{GPU: device.UUID, MPS: device.MPS, NUMA: topo.NUMANodeOf(device.PCIBusID)}
	devices, _ := cuda.Devices() // They were listed when the engine was made.
	for _, other := range devices {
		if cuda.Linked(device.Ordinal, other.Ordinal) {
			s.Linked = append(s.Linked, other.UUID)
		}
	}
	return s
}

// worstLink returns the slowest path between any two ranks, and whether any take turns on a GPU.
func worstLink(greetings []greeting) (worst gpu.Link, timeSliced bool) {
	for _, a := range greetings {
		for _, b := range greetings {
			switch {
			case a.GPU == b.GPU:
				timeSliced = timeSliced || !a.MPS && a.Process != b.Process
			case slices.Contains(a.Linked, b.GPU):
				worst = max(worst, gpu.NVLink)
			case a.NUMA == b.NUMA:
				worst = max(worst, gpu.PCIe)
			default:
				worst = gpu.AcrossHost
			}
		}
	}
	return worst, timeSliced
}
