package topo_test

import (
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"dfccl/gocore/topo"
)

func survey(t *testing.T, cards ...card) topo.Report {
	t.Helper()
	lib := host(cards)
	report, err := topo.SurveyWith(lib)
	require.NoError(t, err)
	require.Len(t, lib.ShutdownCalls(), 1)
	return report
}

func TestIdentity(t *testing.T) {
	report := survey(t, card{}, card{mode: nvml.COMPUTEMODE_EXCLUSIVE_PROCESS, mig: nvml.DEVICE_MIG_ENABLE})
	want := topo.GPU{
		UUID:        [16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 1},
		Name:        "NVIDIA H100",
		PCIBusID:    "0000:3B:00.0",
		Memory:      80 << 30,
		NUMANode:    65,
		ComputeMode: topo.Exclusive,
		MIG:         true,
	}
	assert.Equal(t, "580.65.06", report.Driver)
	assert.Equal(t, want, report.GPUs[1])
	assert.Equal(t, 1, report.Find(want.UUID))
	assert.Equal(t, -1, report.Find([16]byte{9}))
}

func TestLinks(t *testing.T) {
	links := survey(t,
		card{nvlinks: []int{1, down, 1}, level: nvml.TOPOLOGY_SYSTEM, noWrites: true},
		card{nvlinks: []int{0, 0}, level: nvml.TOPOLOGY_SINGLE},
		card{nvlinks: []int{aSwitch, aSwitch, aSwitch, aSwitch}, level: nvml.TOPOLOGY_HOSTBRIDGE},
		card{nvlinks: []int{aSwitch, down, aSwitch, aSwitch}},
	).Links
	assert.Zero(t, links[0][0])
	assert.Equal(t, topo.Link{Path: topo.NVLink, Count: 2, Read: true}, links[0][1])
	assert.Equal(t, topo.Link{Path: topo.AcrossNUMA, Read: true}, links[0][2])
	assert.Equal(t, topo.Link{Path: topo.PCIeSwitch, Read: true, Write: true}, links[1][2])
	assert.Equal(t, "PCIe by one host bridge", links[2][1].String())
	assert.Equal(t, "3 x NVLink by switch", links[2][3].String())
}

func TestProblems(t *testing.T) {
	for want, sick := range map[string]card{
		"uncorrected ECC errors: 3":        {ecc: 3},
		"row remapping has failed":         {failed: true},
		"row remapping is pending a reset": {pending: true},
		"hardware slowdown":                {slowdown: nvml.ClocksThrottleReasonHwSlowdown},
		"hardware slowdown: too hot":       {slowdown: nvml.ClocksThrottleReasonHwSlowdown | nvml.ClocksThrottleReasonHwThermalSlowdown},
		"has fallen off the bus":           {refusal: nvml.ERROR_GPU_IS_LOST},
	} {
		report := survey(t, sick, card{slowdown: nvml.ClocksEventReasonGpuIdle})
		assert.Equal(t, []string{want}, report.GPUs[0].Problems)
		assert.Empty(t, report.GPUs[1].Problems)
	}
}

func TestUnopenableGPUDoesNotHideTheRest(t *testing.T) {
	report := survey(t, card{unopenable: true}, card{})
	assert.Len(t, report.GPUs[0].Problems, 1)
	assert.Equal(t, "NVIDIA H100", report.GPUs[1].Name)
	assert.Zero(t, report.Links[1][0])
}

func TestNotSupportedIsNoProblem(t *testing.T) {
	mute := card{refusal: nvml.ERROR_NOT_SUPPORTED, ecc: 1, nvlinks: []int{aSwitch}}
	report := survey(t, mute, mute)
	assert.Equal(t, topo.GPU{NUMANode: -1}, report.GPUs[0])
	assert.Zero(t, report.Links[0][1])
}

func TestMissingSymbolsAreNotCalled(t *testing.T) {
	hot := card{slowdown: nvml.ClocksThrottleReasonHwSlowdown, nvlinks: []int{aSwitch}}
	device := hot.device(0)
	// A mock panics where it has no function.
	device.GetCurrentClocksEventReasonsFunc = nil
	device.GetNvLinkRemoteDeviceTypeFunc = nil
	device.GetRemappedRowsFunc = nil
	device.GetMigModeFunc = nil
	lib := host([]card{hot}, "nvmlDeviceGetCurrentClocksEventReasons",
		"nvmlDeviceGetNvLinkRemoteDeviceType", "nvmlDeviceGetRemappedRows", "nvmlDeviceGetMigMode")
	lib.DeviceGetHandleByIndexFunc = func(int) (nvml.Device, nvml.Return) { return device, nvml.SUCCESS }

	report, err := topo.SurveyWith(lib)
	require.NoError(t, err)
	assert.Equal(t, []string{"hardware slowdown"}, report.GPUs[0].Problems)
}

func TestNothingFollowsAFailedInit(t *testing.T) {
	failWith := func(ret nvml.Return) error {
		_, err := topo.SurveyWith(&mock.Interface{InitFunc: func() nvml.Return { return ret }})
		return err
	}
	require.ErrorIs(t, failWith(nvml.ERROR_DRIVER_NOT_LOADED), topo.ErrUnavailable)
	err := failWith(nvml.ERROR_LIB_RM_VERSION_MISMATCH)
	require.ErrorIs(t, err, nvml.ERROR_LIB_RM_VERSION_MISMATCH)
	require.NotErrorIs(t, err, topo.ErrUnavailable)
}

func TestThisHost(t *testing.T) {
	report, err := topo.Survey()
	if err != nil {
		require.ErrorIs(t, err, topo.ErrUnavailable)
		return
	}
	assert.Len(t, report.Links, len(report.GPUs))
	t.Logf("%+v", report)
}
