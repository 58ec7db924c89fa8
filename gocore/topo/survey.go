package topo

import (
	"errors"
	"fmt"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// ErrUnavailable means that there is no NVML library, or no driver behind it.
var ErrUnavailable = errors.New("NVML is unavailable")

// go-nvml rewrites its package variables whenever it loads or unloads the library.
var surveying sync.Mutex

// Survey examines this host. It can take a second or more, so it belongs on no
// hot path. A GPU that does not answer is listed with its Problems.
func Survey() (Report, error) {
	surveying.Lock()
	defer surveying.Unlock()
	return SurveyWith(nvml.New())
}

// SurveyWith is Survey over any NVML. It initialises lib and shuts it down again.
func SurveyWith(lib nvml.Interface) (Report, error) {
	switch ret := lib.Init(); ret {
	case nvml.SUCCESS:
	case nvml.ERROR_LIBRARY_NOT_FOUND, nvml.ERROR_DRIVER_NOT_LOADED:
		return Report{}, fmt.Errorf("%w: %w", ErrUnavailable, ret)
	default:
		return Report{}, fmt.Errorf("starting NVML: %w", ret)
	}
	defer func() { _ = lib.Shutdown() }()

	driver, ret := lib.SystemGetDriverVersion()
	if failed(ret) {
		return Report{}, fmt.Errorf("asking NVML for the driver's version: %w", ret)
	}
	count, ret := lib.DeviceGetCount()
	if ret != nvml.SUCCESS {
		return Report{}, fmt.Errorf("asking NVML for the number of GPUs: %w", ret)
	}

	probes := make([]*probe, count)
	for i := range probes {
		probes[i] = examine(lib, i)
	}
	report := Report{Driver: driver}
	for _, from := range probes {
		links := make([]Link, count)
		for j, to := range probes {
			if from != to && from.device != nil && to.device != nil {
				links[j] = from.linkTo(to)
			}
		}
		report.GPUs = append(report.GPUs, from.gpu)
		report.Links = append(report.Links, links)
	}
	return report, nil
}

// failed is false for an answer, and for a refusal that says nothing of the GPU's health.
func failed(ret nvml.Return) bool {
	switch ret {
	case nvml.SUCCESS, nvml.ERROR_NOT_SUPPORTED, nvml.ERROR_NO_PERMISSION,
		nvml.ERROR_FUNCTION_NOT_FOUND, nvml.ERROR_VGPU_ECC_NOT_SUPPORTED:
		return false
	default:
		return true
	}
}
