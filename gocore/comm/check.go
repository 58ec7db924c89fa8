package comm

import (
	"slices"
	"sync"
	"time"

	"dfccl/gocore/fault"
	"dfccl/gocore/gpu"
)

// begun is what the program has begun on a communicator, and will ask Check about.
type begun struct {
	mu        sync.Mutex
	children  []*Opening
	flushing  bool
	abortedAt time.Time      // When the program called Abort.
	shrinks   map[string]int // How often BeginShrink has kept each set of ranks.
}

func (b *begun) adopt(child *Opening) *Opening {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.children = append(slices.DeleteFunc(b.children, (*Opening).spent), child)
	return child
}

// abort gives up the children that are starting.
func (b *begun) abort() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.abortedAt.IsZero() {
		b.abortedAt = time.Now()
	}
	for _, child := range b.children {
		child.giveUp()
	}
}

// BeginFlush keeps the communicator from counting as settled until it has no operation pending.
func (c *Comm) BeginFlush() error {
	if c.closed.Load() {
		return ErrClosed
	}
	c.begun.mu.Lock()
	defer c.begun.mu.Unlock()
	c.begun.flushing = true
	return nil
}

// Check reports whether all that was begun on the communicator has ended, and may wait for that.
// It returns any failure that concerns this rank, until the program has aborted the communicator,
// and that of a child's start-up, until the program has aborted or closed either.
func (c *Comm) Check(wait bool) (settled bool, _ error) {
	if !c.hold() {
		return true, ErrClosed
	}
	defer c.release()
	var asked time.Time
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		if c.closed.Load() {
			return true, ErrClosed
		}
		settled, aborted, ofChild := c.settled()
		if failure := c.table.Failure(); failure != nil && !aborted && c.suffers(failure) {
			return true, c.tell(failure)
		}
		if settled || !wait || ofChild != nil {
			return settled, ofChild
		}
		if err := c.interrupt.Poll(&asked, time.Now()); err != nil {
			return false, err
		}
		time.Sleep(pause)
	}
}

func (c *Comm) settled() (settled, aborted bool, ofChild error) {
	b := &c.begun
	b.mu.Lock()
	defer b.mu.Unlock()
	aborted = !b.abortedAt.IsZero()
	// An aborted operation whose stream is held up may never be seen by a kernel.
	b.flushing = b.flushing && (!aborted || time.Since(b.abortedAt) < gpu.Patience) && c.busy()
	settled = !b.flushing
	for _, child := range b.children {
		if !child.ended() {
			settled = false
		} else if !child.spent() {
			ofChild = child.err
		}
	}
	return settled, aborted, ofChild
}

// suffers reports whether a failure concerns this rank. A peer that has finished all its operations may
// abort or die, and a rank that needs it no more is none the worse.
func (c *Comm) suffers(failure error) bool {
	return fault.CodeOf(failure) != fault.Peer || c.table.FailedHere() || c.raised.Load() ||
		c.gpu != nil && (c.gpu.Dropped() || c.gpu.Holding())
}
