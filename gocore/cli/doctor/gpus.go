package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"dfccl/gocore/cuda"
	"dfccl/gocore/topo"
)

const unknown = "unknown"

// find returns a device's index in the survey, or -1. A MIG instance has a UUID of
// its own, and its GPU's address.
func (e *examination) find(device cuda.Device) int {
	if i := e.survey.Find(device.UUID); i >= 0 {
		return i
	}
	return slices.IndexFunc(e.survey.GPUs, func(g topo.GPU) bool { return strings.EqualFold(g.PCIBusID, device.PCIBusID) })
}

func (e *examination) showGPUs() {
	e.row("GPU", "name", "address", "capability", "memory", "compute mode", "kernel", "health")
	visible := map[int]bool{}
	for _, device := range e.devices {
		memory, mode, health := unknown, unknown, unknown
		if i := e.find(device); i >= 0 {
			visible[i] = true
			memory, mode, health = describe(e.survey.GPUs[i])
			e.judge(device, e.survey.GPUs[i])
		}
		e.row(fmt.Sprint(device.Ordinal), device.Name, device.PCIBusID,
			fmt.Sprintf("%d.%d", device.Major, device.Minor), memory, mode, e.tryKernel(device), health)
	}
	for i, g := range e.survey.GPUs {
		if visible[i] {
			continue
		}
		memory, mode, health := describe(g)
		e.row("hidden", cmp.Or(g.Name, unknown), cmp.Or(g.PCIBusID, unknown), "-", memory, mode, "-", health)
		// Unless the user has chosen the GPUs, its sickness may be what hides it.
		if len(g.Problems) > 0 && e.getenv("CUDA_VISIBLE_DEVICES") == "" {
			e.problem("NVML's GPU %d, which CUDA does not see: %s", i, health)
		}
	}
}

func describe(g topo.GPU) (memory, mode, health string) {
	memory = either(g.Memory == 0, unknown, fmt.Sprintf("%.0f GiB", float64(g.Memory)/(1<<30)))
	mode = cmp.Or(string(g.ComputeMode), unknown) + either(g.MIG, ", MIG", "")
	return memory, mode, cmp.Or(strings.Join(g.Problems, "; "), "ok")
}

func (e *examination) judge(device cuda.Device, g topo.GPU) {
	for _, problem := range g.Problems {
		e.problem("GPU %d: %s", device.Ordinal, problem)
	}
	switch {
	case g.ComputeMode == topo.Prohibited:
		e.problem("GPU %d: its compute mode lets no process use it", device.Ordinal)
	case g.ComputeMode == topo.Exclusive && !device.MPS:
		e.note("GPU %d admits one process at a time, so ranks cannot share it without MPS", device.Ordinal)
	}
}

func (e *examination) tryKernel(device cuda.Device) string {
	if e.stuck {
		return "not tried"
	}
	_, err := within(e.Patience, func() (struct{}, error) { return struct{}{}, e.LoadKernel(device.Ordinal) })
	if err != nil {
		e.stuck = errors.Is(err, errStuck)
		e.problem("GPU %d cannot load the kernel: %v", device.Ordinal, err)
		return "failed"
	}
	e.usable = append(e.usable, device)
	return "loads"
}
