package comm

import (
	"unsafe"

	"dfccl/gocore/call"
	"dfccl/gocore/cuda"
	"dfccl/gocore/elem"
	"dfccl/gocore/fault"
	"dfccl/gocore/host"
	"dfccl/gocore/reduce"
)

// ReadScale sets a call's scale to the element of its type at an address. One that CUDA knows of is
// read in the order of the call's stream, for which the thread waits.
func (c *Comm) ReadScale(op *call.Call, at unsafe.Pointer) error {
	if !op.Type.IsFloat() && !op.Type.IsInteger() {
		return op.Refuse(fault.Invalid, "a scale in memory cannot be of %s", op.Type)
	}
	size := op.Type.Size()
	if c.gpu != nil {
		context, address, stream := c.engine.Context, cuda.Ptr(uintptr(at)), cuda.Stream(op.Stream)
		if where, _ := context.Inspect(address, 0); where.Kind != cuda.Pageable {
			if op.Stream == call.NoStream {
				return op.Refuse(fault.Invalid, "a scale in CUDA's memory needs a stream")
			}
			if _, capturing, _ := context.Capture(stream); capturing {
				return op.Refuse(fault.Invalid, "a scale in CUDA's memory cannot be captured in a graph")
			}
			element := make([]byte, size)
			err := context.Download(element, address, stream)
			op.Scale = reduce.Value(op.Type, element)
			return err
		}
	}
	probe := call.Call{Kind: op.Kind, Type: elem.Uint8, Input: at, InputBytes: uint64(size)}
	if host.Probe(&probe) != nil {
		return op.Refuse(fault.Invalid, "the scale at %p cannot be read", at)
	}
	op.Scale = reduce.Value(op.Type, unsafe.Slice((*byte)(at), size))
	return nil
}
