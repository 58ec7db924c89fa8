package topo_test

import (
	"errors"
	"fmt"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
)

// A card is a GPU as a test describes it. The zero value is healthy and on PCIe.
type card struct {
	refusal         nvml.Return // the answer to every question
	unopenable      bool
	nvlinks         []int // for each link, a card's index, or one of the constants below
	level           nvml.GpuTopologyLevel
	noWrites        bool
	mode            nvml.ComputeMode
	mig             int
	ecc, slowdown   uint64
	pending, failed bool
}

const (
	aSwitch = -1
	down    = -2
)

func pci(index int) nvml.PciInfo { return nvml.PciInfo{Bus: uint32(0x3a + index)} }

func (c card) device(index int) *mock.Device {
	ret := c.refusal
	clocks := func() (uint64, nvml.Return) { return c.slowdown, ret }
	return &mock.Device{
		GetUUIDFunc: func() (string, nvml.Return) {
			return fmt.Sprintf("GPU-00010203-0405-0607-0809-0a0b0c0d0e%02x", index), ret
		},
		GetNameFunc:        func() (string, nvml.Return) { return "NVIDIA H100", ret },
		GetPciInfoFunc:     func() (nvml.PciInfo, nvml.Return) { return pci(index), ret },
		GetMemoryInfoFunc:  func() (nvml.Memory, nvml.Return) { return nvml.Memory{Total: 80 << 30}, ret },
		GetComputeModeFunc: func() (nvml.ComputeMode, nvml.Return) { return c.mode, ret },
		GetMigModeFunc:     func() (int, int, nvml.Return) { return c.mig, 0, ret },
		GetMemoryAffinityFunc: func(int, nvml.AffinityScope) ([]uint, nvml.Return) {
			return []uint{0, 1 << index}, ret
		},
		GetTotalEccErrorsFunc: func(nvml.MemoryErrorType, nvml.EccCounterType) (uint64, nvml.Return) {
			return c.ecc, ret
		},
		GetRemappedRowsFunc:                 func() (int, int, bool, bool, nvml.Return) { return 1, 1, c.pending, c.failed, ret },
		GetCurrentClocksEventReasonsFunc:    clocks,
		GetCurrentClocksThrottleReasonsFunc: clocks,
		GetNvLinkStateFunc: func(link int) (nvml.EnableState, nvml.Return) {
			switch {
			case link >= len(c.nvlinks):
				return 0, nvml.ERROR_INVALID_ARGUMENT
			case c.nvlinks[link] == down:
				return nvml.FEATURE_DISABLED, ret
			}
			return nvml.FEATURE_ENABLED, ret
		},
		GetNvLinkRemoteDeviceTypeFunc: func(link int) (nvml.IntNvLinkDeviceType, nvml.Return) {
			if c.nvlinks[link] == aSwitch {
				return nvml.NVLINK_DEVICE_TYPE_SWITCH, ret
			}
			return nvml.NVLINK_DEVICE_TYPE_GPU, ret
		},
		GetNvLinkRemotePciInfoFunc: func(link int) (nvml.PciInfo, nvml.Return) { return pci(c.nvlinks[link]), ret },
		GetTopologyCommonAncestorFunc: func(nvml.Device) (nvml.GpuTopologyLevel, nvml.Return) {
			return c.level, ret
		},
		GetP2PStatusFunc: func(_ nvml.Device, what nvml.GpuP2PCapsIndex) (nvml.GpuP2PStatus, nvml.Return) {
			if c.noWrites && what == nvml.P2P_CAPS_INDEX_WRITE {
				return nvml.P2P_STATUS_CHIPSET_NOT_SUPPORTED, ret
			}
			return nvml.P2P_STATUS_OK, ret
		},
	}
}

func host(cards []card, missingSymbols ...string) *mock.Interface {
	extensions := &mock.ExtendedInterface{LookupSymbolFunc: func(name string) error {
		if slices.Contains(missingSymbols, name) {
			return errors.New("undefined symbol")
		}
		return nil
	}}
	return &mock.Interface{
		InitFunc:                   func() nvml.Return { return nvml.SUCCESS },
		ShutdownFunc:               func() nvml.Return { return nvml.SUCCESS },
		ExtensionsFunc:             func() nvml.ExtendedInterface { return extensions },
		SystemGetDriverVersionFunc: func() (string, nvml.Return) { return "580.65.06", nvml.SUCCESS },
		DeviceGetCountFunc:         func() (int, nvml.Return) { return len(cards), nvml.SUCCESS },
		DeviceGetHandleByIndexFunc: func(i int) (nvml.Device, nvml.Return) {
			if cards[i].unopenable {
				return nil, nvml.ERROR_NO_PERMISSION
			}
			return cards[i].device(i), nvml.SUCCESS
		},
	}
}
