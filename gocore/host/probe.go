package host

import (
	"runtime/debug"
	"sync/atomic"
	"unsafe"

	"dfccl/gocore/call"
	"dfccl/gocore/fault"
)

// Probe refuses a call whose buffers this process cannot read and write, as far
// as their first and last bytes tell. It changes neither.
func Probe(c *call.Call) (err error) {
	problem := "the input is not readable host memory"
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = c.Refuse(fault.Invalid, "%s", problem)
		}
	}()
	if c.InputBytes > 0 {
		peek(wordAround(c.Input, 0))
		peek(wordAround(c.Input, c.InputBytes-1))
	}
	problem = "the output is not writable host memory"
	if c.OutputBytes > 0 {
		touch(wordAround(c.Output, 0))
		touch(wordAround(c.Output, c.OutputBytes-1))
	}
	return nil
}

//go:nocheckptr
func wordAround(buffer unsafe.Pointer, offset uint64) *atomic.Uint32 {
	at := unsafe.Add(buffer, offset)
	return (*atomic.Uint32)(unsafe.Add(at, -int(uintptr(at)%4)))
}
