package cuda

// #include "calls.h"
import "C"

import "fmt"

// Device describes a GPU that this process can see.
type Device struct {
	Ordinal      int
	Name         string
	UUID         [16]byte // under MIG, the instance's
	PCIBusID     string   // such as "0000:3B:00.0"
	Major, Minor int      // compute capability
	SMs          int
	MPS          bool // false too if the driver is too old to say
}

// Devices lists the GPUs by ordinal. It creates no context.
func Devices() ([]Device, error) {
	count, err := deviceCount()
	if err != nil {
		return nil, err
	}
	devices := make([]Device, count)
	for i := range devices {
		info := C.dfcu_device(C.CUdevice(i))
		if err := check(info.result); err != nil {
			return nil, fmt.Errorf("GPU %d: %w", i, err)
		}
		devices[i] = Device{
			Ordinal:  i,
			Name:     C.GoString(&info.name[0]),
			PCIBusID: C.GoString(&info.bus[0]),
			Major:    int(info.major),
			Minor:    int(info.minor),
			SMs:      int(info.sms),
			MPS:      info.mps != 0,
		}
		for j, b := range info.uuid.bytes {
			devices[i].UUID[j] = byte(b)
		}
	}
	return devices, nil
}

// CanAccessPeer reports whether kernels on device a can reach the memory of
// device b. As in CUDA, a device is not its own peer.
func CanAccessPeer(a, b int) bool {
	return Init() == nil && bool(C.dfcu_can_access_peer(C.CUdevice(a), C.CUdevice(b)))
}

// Linked reports whether NVLink joins two devices, going by its native atomics, which PCIe lacks.
func Linked(a, b int) bool {
	return a != b && Init() == nil && bool(C.dfcu_linked(C.CUdevice(a), C.CUdevice(b)))
}

// Context is a CUDA context. Two values are equal if they are the same context.
// The methods of the zero value fail.
type Context struct {
	Ordinal int
	handle  C.CUcontext
}

// Current returns the calling thread's context. It is of use only on a goroutine
// that is tied to its thread, as one that was called from C is.
func Current() (Context, bool) {
	if Init() != nil {
		return Context{}, false
	}
	info := C.dfcu_current()
	return Context{Ordinal: int(info.device), handle: info.context}, info.context != 0
}

// Bind makes the context current for good, on a thread of the library's that runs other code which
// needs one. If that fails, so does that code.
func (c Context) Bind() { C.dfcu_bind(c.handle) }

// On returns the calling thread's context if that is on the device, and otherwise the primary one.
func On(ordinal int) (Context, error) {
	if current, ok := Current(); ok && current.Ordinal == ordinal {
		return current, nil
	}
	return Primary(ordinal)
}

// Primary returns the context that the CUDA runtime uses for a device, and keeps
// it for the life of the process. It does not become current.
func Primary(ordinal int) (Context, error) {
	count, err := deviceCount()
	if err != nil {
		return Context{}, err
	}
	if ordinal < 0 || ordinal >= count {
		return Context{}, fmt.Errorf("there is no GPU %d: this process sees %d", ordinal, count)
	}
	handle, err := value[C.CUcontext](C.dfcu_primary(C.CUdevice(ordinal)))
	if err != nil {
		return Context{}, err
	}
	return Context{Ordinal: ordinal, handle: handle}, nil
}
