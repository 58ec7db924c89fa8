package cuda

/*
#cgo CFLAGS: -std=gnu23
#cgo LDFLAGS: -ldl
#include "calls.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"sync"
)

// ErrUnavailable means that there is no driver library, or no device.
var ErrUnavailable = errors.New("CUDA is unavailable")

const oldestDriver = 12000

// Error is a driver call's failure.
type Error struct {
	Call string
	Code int // a CUresult
}

func (e *Error) Error() string {
	info := C.dfcu_describe(C.CUresult(e.Code))
	if info.name == nil || info.text == nil {
		return fmt.Sprintf("%s: CUDA error %d", e.Call, e.Code)
	}
	return fmt.Sprintf("%s: %s (%s)", e.Call, C.GoString(info.name), C.GoString(info.text))
}

// IsFault reports whether err says that a context has failed for good, and that its kernels are gone.
func IsFault(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		return false
	}
	const uncorrectableECC, uncorrectableNVLink, illegalAddress, launchTimeout, assertion = 214, 220, 700, 702, 710
	const hardwareStack, launchFailed = 714, 719 // All between them are a kernel's faults too.
	return failure.Code >= hardwareStack && failure.Code <= launchFailed ||
		slices.Contains([]int{uncorrectableECC, uncorrectableNVLink, illegalAddress, launchTimeout, assertion}, failure.Code)
}

func check(r C.Result) error {
	if r.code == C.CUDA_SUCCESS {
		return nil
	}
	return &Error{Call: C.GoString(r.call), Code: int(r.code)}
}

func value[T ~int | ~uint64 | ~uintptr](r C.Result) (T, error) {
	if err := check(r); err != nil {
		return 0, err
	}
	return T(r.value), nil
}

var (
	library     = sync.OnceValue(func() C.Library { return C.dfcu_open() })
	deviceCount = sync.OnceValues(start)
)

func start() (int, error) {
	lib := library()
	if !lib.found {
		return 0, fmt.Errorf("%w: %s", ErrUnavailable, C.GoString(&lib.reason[0]))
	}
	// The toolkit's stub library reports no version, and is told apart by cuInit.
	if lib.version != 0 && lib.version < oldestDriver {
		return 0, fmt.Errorf("the driver is for CUDA %d.%d, and 12.0 or later is needed",
			lib.version/1000, lib.version%1000/10)
	}
	if lib.missing != nil {
		return 0, fmt.Errorf("libcuda.so.1 lacks %s", C.GoString(lib.missing))
	}
	r := C.dfcu_init()
	if r.code == C.CUDA_ERROR_NO_DEVICE || r.code == C.CUDA_ERROR_STUB_LIBRARY {
		return 0, fmt.Errorf("%w: %w", ErrUnavailable, check(r))
	}
	return value[int](r)
}

// Init starts the driver, once, and creates no context. A driver that is present
// but too old or broken gives an error other than [ErrUnavailable]. The other
// functions call Init if they need to.
func Init() error {
	_, err := deviceCount()
	return err
}

// DriverVersion is 1000*major + 10*minor of the newest CUDA that the driver
// supports, or 0 with no driver.
func DriverVersion() int { return int(library().version) }
