package gpu

import (
	"unsafe"

	"dfccl/gocore/call"
	"dfccl/gocore/cuda"
	"dfccl/gocore/fault"
)

// Classify settles where a call's buffers are, and refuses any that are not there.
func (t *Team) Classify(c *call.Call) error {
	context := t.engine.Context
	in, out := context.Inspect(cuda.Ptr(uintptr(c.Input)), cuda.Ptr(uintptr(c.Output)))
	c.Allocations = [2]uint64{in.ID, out.ID}
	c.Resident = (c.InputBytes == 0 || in.Kind == cuda.OnDevice) && (c.OutputBytes == 0 || out.Kind == cuda.OnDevice)
	if c.Memory == call.Auto {
		c.Memory = call.Host
		if in.Kind >= cuda.OnDevice || out.Kind >= cuda.OnDevice {
			c.Memory = call.Device
		}
	}
	if c.Memory == call.Device && c.Stream != call.NoStream {
		var err error
		if c.Sequence, c.Captured, err = context.Capture(cuda.Stream(c.Stream)); err != nil {
			return c.Refuse(fault.Invalid, "the stream cannot be used: %v", err)
		}
	}
	if err := t.checkBuffer(c, "input", in, c.Input, c.InputBytes); err != nil {
		return err
	}
	return t.checkBuffer(c, "output", out, c.Output, c.OutputBytes)
}

func (t *Team) checkBuffer(c *call.Call, name string, p cuda.Pointer, address unsafe.Pointer, bytes uint64) error {
	room, ordinal := uint64(p.Start)+p.Size-uint64(uintptr(address)), t.engine.Context.Ordinal
	switch {
	case bytes == 0:
		return nil
	case p.Kind == cuda.OnDevice && c.Memory == call.Host:
		return c.Refuse(fault.Invalid, "the %s is on GPU %d, but the operation is on host memory", name, p.Ordinal)
	case p.Kind == cuda.OnDevice && p.Ordinal != ordinal:
		return c.Refuse(fault.Invalid, "the %s is on GPU %d, but the communicator is on GPU %d", name, p.Ordinal, ordinal)
	case p.Kind == cuda.Pageable && c.Memory == call.Device && !c.Captured:
		// A graph's own allocations are unknown to CUDA until it runs.
		return c.Refuse(fault.Invalid, "the %s is in host memory, but the operation is on GPU %d", name, ordinal)
	case p.Kind >= cuda.OnDevice && p.Size > 0 && bytes > room:
		return c.Refuse(fault.Invalid, "the %s needs %d bytes, but its allocation ends after %d", name, bytes, room)
	}
	return nil
}
