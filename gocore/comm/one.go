package comm

import "dfccl/gocore/call"

// Simple reports whether RunOne takes the operation.
func (op *Op) Simple() bool { return !op.Async && op.Task.Peer != call.AnySource }

// RunOne is Run for one simple operation. Unlike a batch, that can stay on the caller's stack.
func RunOne(op *Op) error {
	c := op.Comm
	if c.closed.Load() || !c.hold() {
		return ErrClosed
	}
	defer c.release()
	if err := c.prepare(&op.Task, true); err != nil {
		return c.tell(err)
	}
	return c.tell(c.run(&op.Task))
}
