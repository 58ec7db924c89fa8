package doctor

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"dfccl/gocore/comm"
	"dfccl/gocore/cuda"
	"dfccl/gocore/topo"
)

// A card is a GPU as NVML's mock describes it. The zero value is healthy.
type card struct {
	mode    nvml.ComputeMode
	mig     int
	ecc     uint64
	nvlinks int // To a switch.
}

func (c card) device(index int) nvml.Device {
	const ok = nvml.SUCCESS
	return &mock.Device{
		GetUUIDFunc: func() (string, nvml.Return) {
			return fmt.Sprintf("GPU-%02x000000-0000-0000-0000-000000000000", index+1), ok
		},
		GetNameFunc:           func() (string, nvml.Return) { return "H100", ok },
		GetPciInfoFunc:        func() (nvml.PciInfo, nvml.Return) { return nvml.PciInfo{Bus: uint32(0x3a + index)}, ok },
		GetMemoryInfoFunc:     func() (nvml.Memory, nvml.Return) { return nvml.Memory{Total: 80 << 30}, ok },
		GetComputeModeFunc:    func() (nvml.ComputeMode, nvml.Return) { return c.mode, ok },
		GetMigModeFunc:        func() (int, int, nvml.Return) { return c.mig, c.mig, ok },
		GetMemoryAffinityFunc: func(int, nvml.AffinityScope) ([]uint, nvml.Return) { return []uint{1}, ok },
		GetTotalEccErrorsFunc: func(nvml.MemoryErrorType, nvml.EccCounterType) (uint64, nvml.Return) { return c.ecc, ok },
		GetRemappedRowsFunc:   func() (int, int, bool, bool, nvml.Return) { return 0, 0, false, false, ok },

		GetCurrentClocksEventReasonsFunc: func() (uint64, nvml.Return) { return 0, ok },
		GetNvLinkStateFunc: func(link int) (nvml.EnableState, nvml.Return) {
			if link >= c.nvlinks {
				return 0, nvml.ERROR_INVALID_ARGUMENT
			}
			return nvml.FEATURE_ENABLED, ok
		},
		GetNvLinkRemoteDeviceTypeFunc: func(int) (nvml.IntNvLinkDeviceType, nvml.Return) {
			return nvml.NVLINK_DEVICE_TYPE_SWITCH, ok
		},
		GetTopologyCommonAncestorFunc: func(nvml.Device) (nvml.GpuTopologyLevel, nvml.Return) {
			return nvml.TOPOLOGY_SYSTEM, ok
		},
		GetP2PStatusFunc: func(nvml.Device, nvml.GpuP2PCapsIndex) (nvml.GpuP2PStatus, nvml.Return) {
			return nvml.P2P_STATUS_OK, ok
		},
	}
}

func surveyOf(start nvml.Return, cards ...card) func() (topo.Report, error) {
	extensions := &mock.ExtendedInterface{LookupSymbolFunc: func(string) error { return nil }}
	return func() (topo.Report, error) {
		return topo.SurveyWith(&mock.Interface{
			InitFunc:                   func() nvml.Return { return start },
			ShutdownFunc:               func() nvml.Return { return nvml.SUCCESS },
			ExtensionsFunc:             func() nvml.ExtendedInterface { return extensions },
			SystemGetDriverVersionFunc: func() (string, nvml.Return) { return "580.65.06", nvml.SUCCESS },
			DeviceGetCountFunc:         func() (int, nvml.Return) { return len(cards), nvml.SUCCESS },
			DeviceGetHandleByIndexFunc: func(i int) (nvml.Device, nvml.Return) { return cards[i].device(i), nvml.SUCCESS },
		})
	}
}

// machine has CUDA see the cards with the visible indices, in that order.
func machine(cards []card, visible ...int) Machine {
	var devices []cuda.Device
	for ordinal, i := range visible {
		devices = append(devices, cuda.Device{
			Ordinal: ordinal, Name: "H100", Major: 9, PCIBusID: fmt.Sprintf("0000:%02X:00.0", 0x3a+i),
			UUID: [16]byte{byte(i + 1), byte(cards[i].mig)},
		})
	}
	return Machine{
		Survey:        surveyOf(nvml.SUCCESS, cards...),
		DriverVersion: func() int { return 13000 },
		Devices:       func() ([]cuda.Device, error) { return devices, nil },
		CanAccessPeer: func(a, b int) bool { return a != b },
		LoadKernel:    func(int) error { return nil },
		Connect: func(_, _ int, getenv func(string) string) (string, error) {
			settings, err := comm.ReadSettings(getenv)
			return either(settings.ThroughHost, "asked for", ""), err
		},
		Patience: time.Minute,
	}
}

func withoutCUDA(m Machine, version int, err error) Machine {
	m.DriverVersion = func() int { return version }
	m.Devices = func() ([]cuda.Device, error) { return nil, err }
	return m
}

// expect ignores how the columns are padded.
func expect(t *testing.T, m Machine, env map[string]string, problems int, phrases ...string) {
	t.Helper()
	var out strings.Builder
	found := Run(m, func(name string) string { return env[name] }, &out)
	assert.Equal(t, problems, found, out.String())
	for _, phrase := range phrases {
		assert.Contains(t, strings.Join(strings.Fields(out.String()), " "), phrase)
	}
}

func TestNoDriver(t *testing.T) {
	m := withoutCUDA(Machine{Survey: surveyOf(nvml.ERROR_LIBRARY_NOT_FOUND)}, 0, cuda.ErrUnavailable)
	expect(t, m, nil, 0, "CUDA none", "will run on host memory", "No problems found.")
}

func TestBrokenDriver(t *testing.T) {
	m := machine([]card{{}}, 0)
	expect(t, withoutCUDA(m, 0, cuda.ErrUnavailable), nil, 1, "NVML sees a GPU, but CUDA is unavailable")
	m.Survey = surveyOf(nvml.ERROR_LIB_RM_VERSION_MISMATCH)
	expect(t, withoutCUDA(m, 11080, errors.New("too old")), nil, 2, "CUDA 11.8", "starting NVML", "too old")
}

func TestCUDAsOrderIsNotNVMLs(t *testing.T) {
	m := machine([]card{{ecc: 2}, {nvlinks: 18}, {nvlinks: 18}}, 2, 1, 0)
	expect(t, m, nil, 1, "version 580.65.06 CUDA 13.0 MPS not in use",
		"0 H100 0000:3C:00.0 9.0 80 GiB shared loads ok",
		"0 and 0 same GPU - device memory",
		"0 and 1 18 x NVLink by switch yes device memory",
		"1 and 2 PCIe across NUMA nodes yes device memory",
		"Problem: GPU 2: uncorrected ECC errors: 2")
}

func TestHiddenGPUs(t *testing.T) {
	m, chosen := machine([]card{{ecc: 1}, {}}, 1), map[string]string{"CUDA_VISIBLE_DEVICES": "1"}
	expect(t, m, chosen, 0, "hidden H100 0000:3A:00.0 - 80 GiB shared - uncorrected")
	expect(t, m, nil, 1, "which CUDA does not see")
	expect(t, withoutCUDA(m, 13000, cuda.ErrUnavailable), chosen, 0, "will run on host memory")
}

func TestModes(t *testing.T) {
	m := machine([]card{
		{mode: nvml.COMPUTEMODE_EXCLUSIVE_PROCESS}, {mode: nvml.COMPUTEMODE_PROHIBITED}, {mig: nvml.DEVICE_MIG_ENABLE},
	}, 0, 1, 2)
	expect(t, m, nil, 1, "Note: GPU 0 admits one process", "Problem: GPU 1: its compute mode", "shared, MIG loads ok")
}

func TestGPUWithNoKernelGetsNoPath(t *testing.T) {
	m := machine([]card{{}, {}}, 0, 1)
	m.LoadKernel = func(device int) error { return []error{errors.New("no kernel"), nil}[device] }
	expect(t, m, nil, 1, "GPU 0 cannot load the kernel: no kernel", "path 1 and 1 same GPU")
}

func TestPathIsTheCommunicators(t *testing.T) {
	m := machine([]card{{}, {}, {}}, 0, 1, 2)
	m.CanAccessPeer = func(a, b int) bool { return a+b == 1 || a == 0 }
	m.Connect = func(a, b int, _ func(string) string) (string, error) {
		return either(a != b, "a store was lost", ""), nil
	}
	expect(t, m, nil, 0, "yes through host memory", "one way through host memory", "no through host memory",
		"as a whole", "GPUs 0 and 1 (a store was lost) should reach")
}

func TestStuckDriverEndsTheQuestions(t *testing.T) {
	m := machine([]card{{}, {}}, 0, 1)
	m.Patience = 500 * time.Millisecond
	m.Connect = func(int, int, func(string) string) (string, error) {
		<-t.Context().Done()
		return "", nil
	}
	expect(t, m, nil, 1, "no answer from the driver", "1 and 1 same GPU - not tried")
}

func TestBadSettingsHideNothingElse(t *testing.T) {
	env := map[string]string{"DFCCL_TIMEOUT": "soon", "DFCCL_ON_ERROR": "shrug", "DFCCL_GPU_PATH": "host"}
	expect(t, machine([]card{{}}, 0), env, 2, `DFCCL_TIMEOUT is "soon"`, `DFCCL_ON_ERROR is "shrug"`,
		"DFCCL_GPU_PATH host", "same GPU - through host memory", "DFCCL_GPU_PATH sends every")
}

func TestEverySettingIsShown(t *testing.T) {
	var read []string
	_, err := comm.ReadSettings(func(name string) string {
		read = append(read, name)
		return ""
	})
	require.NoError(t, err)
	expect(t, machine([]card{{}}, 0), nil, 0, read...)
}
