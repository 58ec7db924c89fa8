package comm

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"dfccl/gocore/fault"
	"dfccl/gocore/gpu"
	"dfccl/gocore/host"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
	"dfccl/gocore/proxy"
	"dfccl/gocore/share"
	"dfccl/gocore/task"
)

// Comm is one rank's communicator. Any thread may use it.
type Comm struct {
	founder
	library *plan.Library
	table   *match.Table
	host    *host.Team
	gpu     *gpu.Team   // Nil if the communicator serves host memory only.
	proxy   *proxy.Team // Nil on one host.
	peers   []*peer     // By place in the table.

	// holders keeps the shared memory mapped. It never rises from 0.
	holders   atomic.Int32
	closed    atomic.Bool
	shrinking atomic.Bool
	told      atomic.Bool // The program knows of the communicator's failure,
	raised    atomic.Bool // and has been given it as an error.
	splits    atomic.Int32
	wildcards wildcards
	passed    passed
	begun     begun

	// These are under the process's lock.
	dead, left task.Ranks // By place in the table.
	abroad     abroad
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

// Closed reports whether Close has been called.
func (c *Comm) Closed() bool { return c.closed.Load() }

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

func checkName(name string) error {
	if name == "" {
		return fault.New(fault.Invalid, "the name is empty")
	}
	if len(name) > MaxName {
		return fault.New(fault.Limit, "the name has %d bytes, and the limit is %d", len(name), MaxName)
	}
	return nil
}

// SetName names the communicator in this rank's messages.
func (c *Comm) SetName(name string) error {
	if err := checkName(name); err != nil {
		return err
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
		for _, other := range c.process.failCycle(*cycle) {
			other.told.Store(true)
			other.raised.Store(true)
		}
	}
	return err
}

// Abort fails the communicator on every rank, and waits for none. A supervised rank with nothing
// pending only withdraws.
func (c *Comm) Abort() error {
	c.begun.abort()
	c.releaseStreams()
	cause := c.givingUp("aborted")
	if c.settings.supervised && c.withdraw(cause) || c.abort(cause) {
		return nil
	}
	return ErrClosed
}

// withdraw ends an idle rank's part as Close would, so that peers fail only if they need more of it.
// Programs written for NCCL abort when they are done, while their peers may still be finishing.
func (c *Comm) withdraw(cause error) bool {
	if !c.hold() {
		return false
	}
	defer c.release()
	if c.busy() {
		return false
	}
	c.told.Store(true)
	if c.gpu != nil {
		// Another thread may have been submitting.
		if c.gpu.Abort(cause); c.busy() || c.gpu.Dropped() {
			return false
		}
	}
	c.stop(cause)
	c.stopSubmitting()
	return true
}

func (c *Comm) busy() (found bool) {
	c.each(func(*task.Task, task.Streams) { found = true })
	return found
}

// releaseStreams ends the holding of streams after a failure, since the program is done with the communicator.
func (c *Comm) releaseStreams() {
	if c.gpu != nil && c.hold() {
		defer c.release()
		c.gpu.Release()
	}
}

// abort is for a cause that the program knows of, so its streams may go on unless they are to be held.
func (c *Comm) abort(cause error) bool {
	if !c.hold() {
		return false
	}
	defer c.release()
	c.told.Store(true)
	if c.gpu != nil {
		c.gpu.Abort(cause)
	}
	if c.stop(c.table.Fail(cause)); c.proxy != nil {
		c.proxy.Spread()
	}
	return true
}

// stop ends the operations on host memory.
func (c *Comm) stop(cause error) {
	if c.host.Stop(cause); c.proxy != nil {
		c.proxy.Stop(cause)
	}
}

// Close finishes what is sure to finish or has a stream behind it, and fails the rest.
func (c *Comm) Close() error {
	if c.closed.Swap(true) {
		return ErrClosed
	}
	defer c.release()
	err := c.drain()
	if c.releaseStreams(); err != nil {
		c.abort(fault.New(fault.Interrupted, "%s was interrupted while closing the communicator%s",
			c.table.Call(c.place.Rank), c.process.prelude()))
	}
	cause := c.table.Failure()
	if cause == nil {
		cause = c.cancelled()
	} else if err == nil && fault.CodeOf(cause) == fault.Mismatch && !c.told.Load() {
		err = cause // This is the next call after a buffered send.
	}
	c.stop(cause)
	c.host.Join()
	c.wildcards.join()
	if c.gpu != nil {
		if lost := c.gpu.Close(cause, c.proxy == nil); err == nil && !c.raised.Load() {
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
	return fault.New(fault.Closed, "the operation was cancelled, because %s closed the communicator", c.table.Call(c.place.Rank))
}

// leave tells the peers that this rank will do no more, and ends the monitor's hold.
func (c *Comm) leave() {
	if c.proxy != nil && c.hold() {
		c.proxy.Close(c.release)
	}
	c.process.settleFailures()
	c.process.remove(c)
	c.table.Leave()
	c.release()
}

// hopeless returns a rank that has not submitted an operation, and has said that it never will.
func (op *standing) hopeless() (rank int, found bool) {
	closing := slices.DeleteFunc(slices.Clone(op.Unsubmitted), op.comm.maySubmit)
	if len(closing) == 0 || !op.Stalled {
		return 0, false
	}
	// It may have submitted just before it began to close.
	op.comm.readLedgers()
	if op.look(); !slices.Contains(op.Unsubmitted, closing[0]) {
		return 0, false
	}
	return closing[0], true
}

// stopSubmitting tells the peers that this rank will join no more operations.
func (c *Comm) stopSubmitting() {
	c.process.settleFailures() // Peers are about to ask why this rank has gone.
	if c.proxy != nil {
		c.process.mu.Lock()
		c.process.refresh(time.Now()) // From here on they take its ledger to be final.
		c.process.mu.Unlock()
	}
	c.table.StopSubmitting()
}

// drain ends at the latest when the monitor times an operation out.
func (c *Comm) drain() error {
	c.stopSubmitting()
	var asked time.Time
	began := time.Now()
	for pause := 50 * time.Microsecond; c.table.Failure() == nil; pause = min(2*pause, 5*time.Millisecond) {
		// Programs written for MPI or NCCL expect a late peer to get what was submitted for it.
		var ops []*standing
		due, hopeful := false, time.Since(began) < doubtfulWait
		c.process.mu.Lock()
		c.each(func(t *task.Task, streams task.Streams) {
			ops = append(ops, c.standingOf(t, streams))
		})
		for _, op := range ops {
			op.look()
			_, hopeless := op.hopeless()
			_, fate := op.deserter()
			unsure := op.errand != nil && time.Since(began) < ledgerAge
			owed := (c.inOrder || op.Kind == plan.Send || unsure) && !hopeless || len(op.Unsubmitted) == 0
			due = due || op.streams.Awaited || op.Matched || hopeful && owed && fate == ""
		}
		c.process.mu.Unlock()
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
