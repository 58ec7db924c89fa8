package demo

import (
	"unsafe"

	"dfccl/gocore/call"
	"dfccl/gocore/cli/buffer"
	"dfccl/gocore/elem"
	"dfccl/gocore/plan"
)

// buffers hold one rank's values for all the all-reduces.
type buffers struct {
	device        *buffer.Device
	input, output *buffer.Buffer
}

// newBuffers takes a GPU's ordinal, or a negative number for host memory.
func newBuffers(ordinal int) (b *buffers, err error) {
	b = &buffers{}
	if b.device, err = buffer.Open(ordinal); err != nil {
		return nil, err
	}
	if b.input, err = b.device.New(totalValues() * valueBytes); err != nil {
		return nil, err
	}
	b.output, err = b.device.New(totalValues() * valueBytes)
	return b, err
}

func (b *buffers) allReduce(op int) call.Call {
	start, end := span(op)
	c := call.Call{
		Kind: plan.AllReduce, Type: elem.Float32, Reduction: elem.Sum, Count: uint64(end - start),
		Key:   keys[op : op+1],
		Input: b.input.At(start * valueBytes), Output: b.output.At(start * valueBytes),
	}
	b.device.Place(&c)
	return c
}

func values(b *buffer.Buffer) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(&b.Bytes[0])), len(b.Bytes)/valueBytes)
}
