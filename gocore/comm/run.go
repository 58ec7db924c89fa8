package comm

import (
	"cmp"
	"slices"

	"dfccl/gocore/arena"
	"dfccl/gocore/call"
	"dfccl/gocore/elem"
	"dfccl/gocore/fault"
	"dfccl/gocore/gpu"
	"dfccl/gocore/host"
	"dfccl/gocore/plan"
	"dfccl/gocore/task"
)

// Op is one operation of a batch. The caller fills in Comm, Async and Task.Call.
type Op struct {
	Comm  *Comm
	Async bool
	Task  task.Task
	// Work is set once an asynchronous operation has been submitted.
	Work *Work
}

// Run submits all the operations, and then waits for those that are not asynchronous.
// If one has a bad argument, none is submitted.
func Run(ops []Op) error {
	if len(ops) == 1 && ops[0].Simple() {
		return RunOne(&ops[0])
	}
	held := 0
	defer func() {
		for i := range held {
			ops[i].Comm.release()
		}
	}()
	for i := range ops {
		c := ops[i].Comm
		if c.closed.Load() || !c.hold() {
			return ErrClosed
		}
		held++
		if err := c.prepare(&ops[i].Task, false); err != nil {
			return c.tell(err)
		}
	}

	if len(ops) > 1 && len(ops) <= gpu.MaxFused && !slices.ContainsFunc(ops, isAsync) {
		if batch, count := fuse(ops); count == len(ops) && batch.CanRun() {
			return conclude(ops, batch.Run())
		}
	}
	if len(ops) > 1 && inLine(ops) {
		return runInLine(ops)
	}
	for done := 0; done < len(ops); {
		count, err := submitSome(ops[done:])
		if done += count; err != nil {
			return giveUp(ops[:done], ops[min(done, len(ops)-1)].Comm.tell(err))
		}
	}
	for done := 0; done < len(ops); {
		count, err := waitForSome(ops[done:])
		if done += count; err != nil {
			return giveUp(ops, err)
		}
	}
	return nil
}

func isAsync(op Op) bool { return op.Async }

// giveUp gets back the buffers of a failed batch's blocking operations, which the
// caller has no other way to wait for.
func giveUp(ops []Op, cause error) error {
	for i := range ops {
		if op := &ops[i]; !op.Async {
			op.Work.giveUp(cause)
		}
	}
	return cause
}

func (c *Comm) giveUp(cause error) {
	c.abort(fault.New(fault.CodeOf(cause), "%s gave up an operation: %v", c.table.Call(c.place.Rank), cause))
}

// prepare checks and plans a call. alone says that it blocks, and is in no batch.
func (c *Comm) prepare(t *task.Task, alone bool) error {
	if err := t.Check(c.place.Rank, c.place.Size); err != nil {
		return err
	}
	switch {
	case c.gpu != nil:
		if t.Memory == call.Native {
			t.Memory = call.Device
		}
		if err := c.gpu.Classify(&t.Call); err != nil {
			return err
		}
	case t.Memory == call.Device:
		return t.Refuse(fault.Invalid, "the buffers are on a GPU, but rank %d %s", c.place.Rank, c.noGPU)
	default:
		t.Memory = call.Host
	}
	if t.Memory == call.Host {
		if err := host.Probe(&t.Call); err != nil {
			return err
		}
	}
	t.Timeline = c.process.board.Ring()
	t.InOrder = c.inOrder && t.Key == "" && !t.Kind.Paired()
	if t.Kind != plan.Recv {
		t.Peer = max(t.Peer, 0) // Only a receive has a use for AnySource.
	} else if t.Peer == call.AnySource && t.Captured {
		return t.Refuse(fault.Invalid, "a receive from any source cannot be captured in a graph")
	}
	if c.place.Size == 1 && t.Input == t.Output && t.Reduction != elem.PremulSum && t.Kind != plan.AllToAllV {
		t.Count = 0 // It is its own result.
	}
	if c.proxy != nil {
		return cmp.Or(c.proxy.Prepare(t, alone), c.table.Failure())
	}
	return cmp.Or(t.Prepare(c.library, c.layout(t.Memory)), c.table.Failure())
}

func (c *Comm) layout(memory call.Memory) *arena.Layout {
	if memory == call.Device {
		return c.gpu.Layout()
	}
	return c.host.Layout()
}

// run is the fast path: one blocking operation, with no handle.
func (c *Comm) run(t *task.Task) error {
	switch {
	case t.Memory == call.Host:
		var err error
		if c.proxy != nil {
			err = c.proxy.Run(t, c.interrupt)
		} else {
			err = c.host.Run(t, c.interrupt)
		}
		if fault.CodeOf(err) == fault.Interrupted {
			c.giveUp(err)
		}
		return err
	case t.Stream != call.NoStream:
		err := c.gpu.Run(t)
		if err == nil {
			c.passed.heed(identify(t))
		}
		return err
	}
	w, err := c.submit(t)
	if err != nil {
		return err
	}
	if err = w.Wait(call.NoStream); err != nil {
		w.giveUp(err)
	}
	return err
}

func (c *Comm) submit(t *task.Task) (*Work, error) {
	if t.Peer == call.AnySource {
		return c.receiveFromAny(t)
	}
	if t.Memory == call.Host && c.proxy != nil {
		job, err := c.proxy.Submit(t)
		if err != nil {
			return nil, err
		}
		return &Work{outcome: &job.Work, comm: c, peer: t.Peer, errand: job}, nil
	}
	if t.Memory == call.Host {
		job, err := c.host.Submit(t)
		if err != nil {
			return nil, err
		}
		return &Work{outcome: &job.Work, comm: c, peer: t.Peer, host: job}, nil
	}
	work, err := c.gpu.Submit(t)
	if err != nil {
		return nil, err
	}
	return c.onGPU(work, t), nil
}

func (c *Comm) onGPU(work *gpu.Work, t *task.Task) *Work {
	return &Work{outcome: &work.Work, comm: c, peer: t.Peer, gpu: work, id: identify(t)}
}
