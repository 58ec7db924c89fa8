package comm

import (
	"cmp"
	"os"
	"sync/atomic"
	"time"

	"dfccl/gocore/fault"
	"dfccl/gocore/gpu"
	"dfccl/gocore/host"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
	"dfccl/gocore/rendezvous"
	"dfccl/gocore/task"
)

// Comm is one rank's communicator. Any thread may use it.
type Comm struct {
	founder
	library   *plan.Library
	table     *match.Table
	host      *host.Team
	gpu       *gpu.Team    // Nil if the communicator serves host memory only.
	processes [][]*os.File // By rank: its pidfd, if it has one.

	// holders keeps the shared memory mapped. It never rises from 0.
	holders   atomic.Int32
	closed    atomic.Bool
	closing   chan struct{} // Ends the monitor.
	wildcards wildcards
	passed    passed
}

// ErrClosed is the answer of a communicator that has been closed.
var ErrClosed = fault.New(fault.Closed, "the communicator is closed")

func (c *Comm) hold() bool {
	for {
		holders := c.holders.Load()
		if holders == 0 {
			return false
		}
		if c.holders.CompareAndSwap(holders, holders+1) {
			return true
		}
	}
}

func (c *Comm) release() {
	if c.holders.Add(-1) == 0 {
		c.free()
	}
}

func (c *Comm) free() {
	for _, files := range c.processes {
		rendezvous.CloseFiles(files)
	}
	if c.table != nil {
		c.table.Region.Release()
	}
}

// Size returns the number of ranks.
func (c *Comm) Size() int { return c.place.Size }

// Info is a dfccl_info.
type Info struct {
	Rank, Size int
	Device     int
	// Detour is why device data passes through host memory, if it does.
	Detour string
	gpu.Stats
}

// Info describes the communicator.
func (c *Comm) Info() Info {
	info := Info{Rank: c.place.Rank, Size: c.place.Size, Device: DeviceNone}
	if c.gpu != nil {
		info.Device, info.Detour, info.Stats = c.engine.Context.Ordinal, c.gpu.Detour(), c.engine.Stats()
	}
	info.Preemptions += c.host.Preemptions()
	return info
}

// each visits the pending tasks of both executors.
func (c *Comm) each(visit func(op *task.Task, awaited bool)) {
	c.host.Each(func(op *task.Task) { visit(op, false) })
	if c.gpu != nil {
		c.gpu.Each(visit)
	}
}

// Abort fails the communicator on every rank, and waits for none.
func (c *Comm) Abort() error {
	if !c.abort(fault.New(fault.Closed, "rank %d aborted the communicator", c.place.Rank)) {
		return ErrClosed
	}
	return nil
}

// abort is for a cause that the program knows of, so its streams may go on.
func (c *Comm) abort(cause error) bool {
	if !c.hold() {
		return false
	}
	defer c.release()
	if c.gpu != nil {
		c.gpu.Abort(cause)
	}
	c.host.Stop(c.table.Fail(cause))
	return true
}

// Close finishes what is sure to finish or has a stream behind it, and fails the rest.
func (c *Comm) Close() error {
	if c.closed.Swap(true) {
		return ErrClosed
	}
	defer c.release()
	err := c.drain()
	if err != nil {
		c.abort(fault.New(fault.Interrupted, "rank %d was interrupted while closing the communicator", c.place.Rank))
	}
	cause := c.table.Failure()
	if cause == nil {
		cause = c.cancelled()
	}
	c.host.Stop(cause)
	c.host.Join()
	c.wildcards.join()
	if c.gpu != nil {
		if lost := c.gpu.Close(cause); err == nil {
			err = lost
		}
	}
	if c.gpu == nil || c.gpu.Idle() {
		c.leave()
	} else {
		go func() {
			for !c.gpu.Idle() {
				time.Sleep(monitorPeriod)
			}
			c.leave()
		}()
	}
	return cmp.Or(err, c.passed.unheeded())
}

func (c *Comm) cancelled() error {
	return fault.New(fault.Closed, "the operation was cancelled, because rank %d closed the communicator", c.place.Rank)
}

// leave tells the peers that this rank will do no more, and ends the monitor and its hold.
func (c *Comm) leave() {
	everyone.remove(c)
	c.table.Leave()
	c.closing <- struct{}{}
	c.release()
}

// drain ends at the latest when the monitor times an operation out.
func (c *Comm) drain() error {
	c.table.StopSubmitting()
	var asked time.Time
	began := time.Now()
	for pause := 50 * time.Microsecond; c.table.Failure() == nil; pause = min(2*pause, 5*time.Millisecond) {
		// Programs written for MPI or NCCL expect a late peer to get what was submitted for it.
		due, hopeful := false, time.Since(began) < doubtfulWait
		c.each(func(op *task.Task, awaited bool) {
			owed := hopeful && (c.inOrder || op.Kind == plan.Send) && !op.Hopeless(c.table)
			due = due || awaited || owed || op.Matched(c.table)
		})
		if !due {
			break
		}
		if err := c.interrupt.Poll(&asked, time.Now()); err != nil {
			return err
		}
		time.Sleep(pause)
	}
	return nil
}
