package proxy

import (
	"unsafe"

	"dfccl/gocore/call"
	"dfccl/gocore/hier"
	"dfccl/gocore/plan"
)

// ferryLimit is the largest buffer that one block copies sooner than the proxy's parts would.
const ferryLimit = 1 << 20

// ferry is how a small operation on a GPU becomes one on host memory, with no part on the GPU: its
// stand-in copies the input to the scratch before it arrives, and the output back before it ends.
type ferry struct {
	ferried bool
	extents plan.Ferry
}

// ferries gives every rank of an operation the same answer, since their parts must meet on one executor.
func (t *Team) ferries(c *call.Call) bool {
	in, out := c.Kind.Pieces(t.Atlas.Size(), true)
	bytes := c.Count * uint64(c.Type.Size())
	return bytes > 0 && bytes <= ferryLimit/uint64(max(in, out))
}

// berth returns where in the scratch the input or the output lies, or for Scratch what follows them.
func (j *Job) berth(space hier.Space) (offset uint64) {
	const line = 512
	if !j.ferried {
		return 0
	}
	for _, bytes := range []uint64{j.task.InputBytes, j.task.OutputBytes}[:space] {
		offset += (bytes + line - 1) / line * line
	}
	return offset
}

// moor tells the stand-in where to copy, once the job has its scratch.
func (j *Job) moor() {
	c, scratch := &j.task.Call, uint64(uintptr(j.scratch.memory)+j.scratch.shift)
	address := func(buffer unsafe.Pointer) uint64 { return uint64(uintptr(buffer)) }
	j.extents = plan.Ferry{
		{Offset: address(c.Input), Bytes: c.InputBytes}, {Offset: scratch + j.berth(hier.Input), Bytes: c.InputBytes},
		{Offset: address(c.Output), Bytes: c.OutputBytes}, {Offset: scratch + j.berth(hier.Output), Bytes: c.OutputBytes},
	}
}
