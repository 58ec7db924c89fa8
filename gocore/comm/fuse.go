package comm

import (
	"dfccl/gocore/call"
	"dfccl/gocore/gpu"
)

// fuse returns the leading operations that can share a launch.
func fuse(ops []Op) (batch gpu.Batch, count int) {
	for ; count < len(ops); count++ {
		if op := &ops[count]; op.Task.Memory != call.Device || op.Task.Peer == call.AnySource || !batch.Add(op.Comm.gpu, &op.Task) {
			break
		}
	}
	return batch, count
}

// submitSome submits at least the first operation, and returns how many have a Work.
func submitSome(ops []Op) (int, error) {
	batch, count := fuse(ops)
	if count < 2 {
		var err error
		if ops[0].Work, err = ops[0].Comm.submit(&ops[0].Task); err != nil {
			return 0, err
		}
		return 1, nil
	}
	works, err := batch.Submit()
	for i, work := range works[:count] {
		if work == nil {
			return i, err
		}
		ops[i].Work = ops[i].Comm.onGPU(work, &ops[i].Task)
	}
	return count, err
}

// runFused does a whole batch of blocking operations in one launch.
func runFused(batch *gpu.Batch, ops []Op) error {
	err := batch.Run()
	for i := range ops {
		if c := ops[i].Comm; err == nil {
			c.passed.heed(identify(&ops[i].Task))
		} else if ops[i].Task.Slot.Tag != 0 {
			c.giveUp(c.tell(err))
			c.gpu.LetGo()
		} else {
			return c.tell(err)
		}
	}
	return err
}
