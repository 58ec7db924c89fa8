package comm

import (
	"dfccl/gocore/call"
	"dfccl/gocore/cuda"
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
		if err := c.prepare(&ops[i].Task); err != nil {
			return err
		}
	}
	if len(ops) == 1 && !ops[0].Async {
		return ops[0].Comm.run(&ops[0].Task)
	}

	for i := range ops {
		var err error
		if ops[i].Work, err = ops[i].Comm.submit(&ops[i].Task); err != nil {
			return giveUp(ops[:i], err)
		}
	}
	for i := range ops {
		if ops[i].Async {
			continue
		}
		if err := ops[i].Work.Wait(ops[i].Task.Stream); err != nil {
			return giveUp(ops, err)
		}
	}
	return nil
}

// giveUp gets back the buffers of a failed batch's blocking operations, which the
// caller has no other way to wait for.
func giveUp(ops []Op, cause error) error {
	for i := range ops {
		if op := &ops[i]; !op.Async && !op.Work.Ended() {
			op.Comm.giveUp(cause)
		}
	}
	return cause
}

func (c *Comm) giveUp(cause error) {
	c.abort(fault.New(fault.CodeOf(cause), "rank %d gave up an operation: %v", c.place.Rank, cause))
}

func (c *Comm) prepare(t *task.Task) error {
	if err := t.Check(c.place.Rank, c.place.Size); err != nil {
		return err
	}
	switch {
	case c.gpu != nil:
		if err := c.gpu.Classify(&t.Call); err != nil {
			return err
		}
	case t.Memory == call.Device:
		return t.Refuse(fault.Invalid, "the buffers are on a GPU, but rank %d %s", c.place.Rank, c.noGPU)
	default:
		t.Memory = call.Host
	}
	layout := c.host.Layout()
	if t.Memory == call.Device {
		layout = c.gpu.Layout()
	} else if err := host.Probe(&t.Call); err != nil {
		return err
	}
	if c.place.Size == 1 && t.Input == t.Output && t.Reduction != elem.PremulSum && t.Kind != plan.AllToAllV {
		t.Count = 0 // It is its own result.
	}
	if err := t.Prepare(c.library, layout); err != nil {
		return err
	}
	return c.table.Failure()
}

// run is the fast path: one blocking operation, with no handle.
func (c *Comm) run(t *task.Task) (err error) {
	switch {
	case t.Memory == call.Host:
		err = c.host.Run(t, c.interrupt)
	case t.Stream != call.NoStream:
		return c.gpu.Run(t)
	default:
		var w *Work
		if w, err = c.submit(t); err == nil {
			err = w.Wait(call.NoStream)
		}
	}
	if fault.CodeOf(err) == fault.Interrupted {
		c.giveUp(err)
	}
	return err
}

func (c *Comm) submit(t *task.Task) (*Work, error) {
	if t.Memory == call.Host {
		job, err := c.host.Submit(t)
		if err != nil {
			return nil, err
		}
		return &Work{Work: &job.Work, comm: c, host: job}, nil
	}
	work, err := c.gpu.Submit(t)
	if err != nil {
		return nil, err
	}
	return &Work{Work: &work.Work, comm: c, gpu: work}, nil
}

// Work is a submitted operation on either executor.
type Work struct {
	*call.Work
	comm *Comm
	host *host.Job
	gpu  *gpu.Work
}

// Test reports whether the operation has ended, and its failure.
func (w *Work) Test() (ended bool, err error) {
	if w.gpu != nil {
		w.gpu.Poll()
	}
	if !w.Ended() {
		return false, nil
	}
	return true, w.Err()
}

// Wait orders a stream behind a device operation. For a host operation, or with
// call.NoStream, it blocks.
func (w *Work) Wait(stream uintptr) error {
	switch {
	case w.gpu != nil && stream != call.NoStream:
		return w.gpu.Order(cuda.Stream(stream))
	case w.gpu != nil:
		return w.gpu.Wait(w.comm.interrupt)
	case w.Ended() || !w.comm.hold():
		return w.Err()
	}
	defer w.comm.release()
	return w.comm.host.Wait(w.host, w.comm.interrupt)
}
