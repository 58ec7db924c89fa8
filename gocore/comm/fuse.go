package comm

import (
	"dfccl/gocore/call"
	"dfccl/gocore/cuda"
	"dfccl/gocore/gpu"
	"dfccl/gocore/task"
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

// waitForSome waits for the first operation if that is blocking, and for any more that can share its launch.
func waitForSome(ops []Op) (count int, err error) {
	first := &ops[0]
	var works [gpu.MaxFused]*gpu.Work
	for ; count < min(len(ops), len(works)); count++ {
		op := &ops[count]
		if op.Async || op.Work.gpu == nil || op.Task.Stream == call.NoStream ||
			op.Task.Stream != first.Task.Stream || op.Comm != first.Comm {
			break
		}
		works[count] = op.Work.gpu
	}
	switch {
	case first.Async:
		return 1, nil
	case count < 2:
		return 1, first.Work.Wait(first.Task.Stream)
	}
	err = first.Comm.engine.Order(cuda.Stream(first.Task.Stream), works[:count]...)
	for i := range count {
		first.Comm.passed.heed(ops[i].Work.id)
	}
	return count, first.Comm.tell(err)
}

// conclude follows the launches of a whole batch of blocking operations.
func conclude(ops []Op, err error) error {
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

// inLine reports whether each operation could start only after the one before it, and one stream waits for all.
func inLine(ops []Op) bool {
	first := &ops[0]
	for i := range ops {
		if op := &ops[i]; op.Async || !op.Task.InOrder || op.Task.Memory != call.Device ||
			op.Comm != first.Comm || op.Task.Stream != first.Task.Stream {
			return false
		}
	}
	return first.Task.Stream != call.NoStream && first.Comm.proxy == nil
}

// runInLine spares them the queue, where none could start sooner.
func runInLine(ops []Op) error {
	tasks := make([]*task.Task, 0, 2*gpu.MaxFused)
	for i := range ops {
		tasks = append(tasks, &ops[i].Task)
	}
	return conclude(ops, ops[0].Comm.gpu.RunInLine(tasks))
}
