package comm

import (
	"cmp"
	"errors"
	"slices"

	"sync/atomic"
	"time"

	"dfccl/gocore/arena"
	"dfccl/gocore/fault"
	"dfccl/gocore/gpu"
	"dfccl/gocore/host"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
	"dfccl/gocore/share"

	"dfccl/gocore/task"
)

// Comm is one rank's communicator. Any thread may use it.
type Comm struct {
	founder
	library *plan.Library
	table   *match.Table
	host    *host.Team
	gpu     *gpu.Team // Nil if the communicator serves host memory only.
	peers   []*peer   // By rank.

	// holders keeps the shared memory mapped. It never rises from 0.
	holders   atomic.Int32
	closed    atomic.Bool
	shrinking atomic.Bool
	told      atomic.Bool // The program knows of the communicator's failure,
	raised    atomic.Bool // and has been given it as an error.
	splits    atomic.Int32
	wildcards wildcards
	passed    passed

	// These are under the process's lock.
	dead, left task.Ranks
	noticed    bool // Its failure.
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
	c.process.forget(c.peers)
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
	DirectOperations, MappedBytes uint64
}

// Info describes the communicator.
func (c *Comm) Info() Info {
	info := Info{Rank: c.place.Rank, Size: c.place.Size, Device: DeviceNone}
	if c.gpu != nil {
		info.Device, info.Detour, info.Stats = c.engine.Context.Ordinal, c.gpu.Detour(), c.engine.Stats()
		info.DirectOperations = c.gpu.Direct()
	}
	info.MappedBytes = share.Mapped()
	info.DirectOperations += c.host.Direct()
	info.Preemptions += c.host.Preemptions()
	return info
}

// MaxName bounds a communicator's name, in bytes.
const MaxName = 256

// SetName names the communicator in this rank's messages.
func (c *Comm) SetName(name string) error {
	if name == "" {
		return fault.New(fault.Invalid, "the name is empty")
	}
	if len(name) > MaxName {
		return fault.New(fault.Limit, "the name has %d bytes, and the limit is %d", len(name), MaxName)
	}
	c.table.SetName(name)
	c.process.mu.Lock()
	defer c.process.mu.Unlock()
	c.process.changed = true
	return nil
}

// tell passes an outcome on to the program. A cycle is the failure of every communicator on it.
func (c *Comm) tell(err error) error {
	if err == nil {
		return nil
	}
	if code := fault.CodeOf(err); code != fault.Invalid && code != fault.Limit && code != fault.Interrupted {
		c.told.Store(true)
		c.raised.Store(true)
	}
	if cycle, ok := errors.AsType[*fault.Error](err); ok && len(cycle.Groups) > 0 {
		c.process.mu.Lock()
		defer c.process.mu.Unlock()
		for _, other := range c.process.comms {
			if slices.Contains(cycle.Groups, other.table.ID) {
				other.told.Store(true)
				other.raised.Store(true)
			}
		}
	}
	return err
}

// Abort fails the communicator on every rank, and waits for none.
func (c *Comm) Abort() error {
	if !c.abort(c.givingUp("aborted")) {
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
	c.told.Store(true)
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
		c.abort(fault.New(fault.Interrupted, "%s was interrupted while closing the communicator%s",
			c.table.Who(c.place.Rank), c.process.prelude()))
	}
	cause := c.table.Failure()
	if cause == nil {
		cause = c.cancelled()
	} else if err == nil && fault.CodeOf(cause) == fault.Mismatch && !c.told.Load() {
		err = cause // This is the next call after a buffered send.
	}
	c.host.Stop(cause)
	c.host.Join()
	c.wildcards.join()
	if c.gpu != nil {
		if lost := c.gpu.Close(cause); err == nil && !c.raised.Load() {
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
	return fault.New(fault.Closed, "the operation was cancelled, because %s closed the communicator", c.table.Who(c.place.Rank))
}

// leave tells the peers that this rank will do no more, and ends the monitor's hold.
func (c *Comm) leave() {
	c.process.settleFailures()
	c.process.remove(c)
	c.table.Leave()
	c.release()
}

// hopeless returns the ranks that have not submitted an operation and never will.
func (c *Comm) hopeless(slot match.Slot, route *arena.Route) task.Ranks {
	var closing task.Ranks
	for rank := range c.place.Size {
		if !c.table.MaySubmit(rank) {
			closing |= 1 << rank
		}
	}
	return closing & task.Look(c.table, slot, route).Unsubmitted
}

// drain ends at the latest when the monitor times an operation out.
func (c *Comm) drain() error {
	c.process.settleFailures() // Peers are about to ask why this rank has gone.
	c.table.StopSubmitting()
	var asked time.Time
	began := time.Now()
	for pause := 50 * time.Microsecond; c.table.Failure() == nil; pause = min(2*pause, 5*time.Millisecond) {
		// Programs written for MPI or NCCL expect a late peer to get what was submitted for it.
		due, hopeful := false, time.Since(began) < doubtfulWait
		c.each(func(op *task.Task, streams task.Streams) {
			owed := hopeful && (c.inOrder || op.Kind == plan.Send) && c.hopeless(op.Slot, op.Route) == 0
			due = due || streams.Awaited || owed || task.Look(c.table, op.Slot, op.Route).Unsubmitted == 0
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
