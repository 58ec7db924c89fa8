package topo

import (
	"encoding/hex"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

const maxNUMANodes = 1024 // Linux's limit

// A probe gathers what NVML says of one GPU.
type probe struct {
	lib    nvml.Interface
	device nvml.Device // nil if NVML gave no handle
	gpu    GPU

	toSwitch int            // NVLinks
	toGPU    map[string]int // NVLinks, by the far end's bus id
}

func examine(lib nvml.Interface, index int) *probe {
	p := &probe{lib: lib, gpu: GPU{NUMANode: -1}}
	device, ret := lib.DeviceGetHandleByIndex(index)
	if ret != nvml.SUCCESS {
		p.problem("cannot be opened: %v", ret)
		return p
	}
	p.device = device
	p.identify()
	p.readModes()
	p.checkHealth()
	p.traceNVLinks()
	return p
}

func (p *probe) has(symbol string) bool { return p.lib.Extensions().LookupSymbol(symbol) == nil }

func (p *probe) problem(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(p.gpu.Problems, text) {
		p.gpu.Problems = append(p.gpu.Problems, text)
	}
}

// answered notes a failure as a problem, so that one sick GPU does not hide the others.
func (p *probe) answered(what string, ret nvml.Return) bool {
	switch {
	case ret == nvml.ERROR_GPU_IS_LOST:
		p.problem("has fallen off the bus")
	case ret == nvml.ERROR_RESET_REQUIRED:
		p.problem("needs a reset")
	case failed(ret):
		p.problem("does not report its %s: %v", what, ret)
	}
	return ret == nvml.SUCCESS
}

func (p *probe) identify() {
	if text, ret := p.device.GetUUID(); p.answered("UUID", ret) {
		raw, err := hex.DecodeString(strings.ReplaceAll(strings.TrimPrefix(text, "GPU-"), "-", ""))
		if err == nil && len(raw) == len(p.gpu.UUID) {
			p.gpu.UUID = [16]byte(raw)
		} else {
			p.problem("has the malformed UUID %q", text)
		}
	}
	if name, ret := p.device.GetName(); p.answered("name", ret) {
		p.gpu.Name = name
	}
	if pci, ret := p.device.GetPciInfo(); p.answered("PCI address", ret) {
		p.gpu.PCIBusID = busID(pci)
	}
	if memory, ret := p.device.GetMemoryInfo(); p.answered("memory", ret) {
		p.gpu.Memory = memory.Total
	}
	// GetNumaNodeId is something else: the node that a coherent GPU's own memory forms.
	// A host without NUMA refuses in various ways, none of which is the GPU's problem.
	if nodes, ret := p.device.GetMemoryAffinity(maxNUMANodes, nvml.AFFINITY_SCOPE_NODE); ret == nvml.SUCCESS {
		if i := slices.IndexFunc(nodes, func(word uint) bool { return word != 0 }); i >= 0 {
			p.gpu.NUMANode = i*bits.UintSize + bits.TrailingZeros(nodes[i])
		}
	}
}

// NVML's own text has a wider domain than CUDA's. A GPU is always function 0.
func busID(pci nvml.PciInfo) string {
	return fmt.Sprintf("%04X:%02X:%02X.0", pci.Domain, pci.Bus, pci.Device)
}

func (p *probe) readModes() {
	if mode, ret := p.device.GetComputeMode(); p.answered("compute mode", ret) {
		switch mode {
		case nvml.COMPUTEMODE_DEFAULT:
			p.gpu.ComputeMode = Shared
		case nvml.COMPUTEMODE_PROHIBITED:
			p.gpu.ComputeMode = Prohibited
		default:
			p.gpu.ComputeMode = Exclusive
		}
	}
	if p.has("nvmlDeviceGetMigMode") {
		if current, _, ret := p.device.GetMigMode(); p.answered("MIG mode", ret) {
			p.gpu.MIG = current == nvml.DEVICE_MIG_ENABLE
		}
	}
}

func (p *probe) checkHealth() {
	// The volatile count starts at the last reset. Older errors have been mapped out.
	count, ret := p.device.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)
	if p.answered("ECC errors", ret) && count > 0 {
		p.problem("uncorrected ECC errors: %d", count)
	}
	if p.has("nvmlDeviceGetRemappedRows") {
		if _, _, pending, failure, ret := p.device.GetRemappedRows(); p.answered("remapped rows", ret) {
			if failure {
				p.problem("row remapping has failed")
			}
			if pending {
				p.problem("row remapping is pending a reset")
			}
		}
	}
	reasons, ret := p.clockReasons()
	if !p.answered("clock state", ret) {
		return
	}
	switch {
	case reasons&nvml.ClocksThrottleReasonHwThermalSlowdown != 0:
		p.problem("hardware slowdown: too hot")
	case reasons&nvml.ClocksThrottleReasonHwPowerBrakeSlowdown != 0:
		p.problem("hardware slowdown: power brake")
	case reasons&nvml.ClocksThrottleReasonHwSlowdown != 0:
		p.problem("hardware slowdown")
	}
}

// NVML renamed this call, and has deprecated the old name.
func (p *probe) clockReasons() (uint64, nvml.Return) {
	switch {
	case p.has("nvmlDeviceGetCurrentClocksEventReasons"):
		return p.device.GetCurrentClocksEventReasons()
	case p.has("nvmlDeviceGetCurrentClocksThrottleReasons"):
		return p.device.GetCurrentClocksThrottleReasons()
	default:
		return 0, nvml.ERROR_FUNCTION_NOT_FOUND
	}
}
