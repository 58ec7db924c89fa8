package demo

import (
	"unsafe"

	"dfccl/gocore/call"
	"dfccl/gocore/cuda"
	"dfccl/gocore/elem"
	"dfccl/gocore/plan"
)

// buffers hold one rank's values for all the all-reduces. Their GPU memory lasts as
// long as the process.
type buffers struct {
	input, output []float32

	onGPU                     bool
	context                   cuda.Context
	stream                    cuda.Stream
	deviceInput, deviceOutput cuda.Ptr
}

// newBuffers takes a GPU's ordinal, or a negative number for host memory.
func newBuffers(device int) (b *buffers, err error) {
	count := totalValues()
	b = &buffers{input: make([]float32, count), output: make([]float32, count), onGPU: device >= 0}
	if !b.onGPU {
		return b, nil
	}
	if b.context, err = cuda.Primary(device); err != nil {
		return nil, err
	}
	if b.stream, err = b.context.NewStream(); err != nil {
		return nil, err
	}
	bytes := uint64(count * valueBytes)
	b.deviceInput, err = b.context.Alloc(2 * bytes)
	b.deviceOutput = b.deviceInput + cuda.Ptr(bytes)
	return b, err
}

func (b *buffers) upload() error {
	if !b.onGPU {
		return nil
	}
	return b.context.Upload(b.deviceInput, asBytes(b.input), b.stream)
}

func (b *buffers) download() error {
	if !b.onGPU {
		return nil
	}
	return b.context.Download(asBytes(b.output), b.deviceOutput, b.stream)
}

func (b *buffers) allReduce(op int) call.Call {
	start, end := span(op)
	c := call.Call{
		Signature: call.Signature{
			Kind: plan.AllReduce, Type: elem.Float32, Reduction: elem.Sum, Count: uint64(end - start), Memory: call.Host,
		},
		Key: keys[op : op+1], Stream: call.NoStream,
		Input: unsafe.Pointer(&b.input[start]), Output: unsafe.Pointer(&b.output[start]),
	}
	if b.onGPU {
		c.Memory, c.Stream = call.Device, uintptr(b.stream)
		c.Input, c.Output = address(b.deviceInput, start), address(b.deviceOutput, start)
	}
	return c
}

// address is never dereferenced: a call carries either kind of memory as a pointer.
func address(values cuda.Ptr, index int) unsafe.Pointer {
	return unsafe.Add(nil, uint64(values)+uint64(index*valueBytes))
}

func asBytes(values []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), len(values)*valueBytes)
}
