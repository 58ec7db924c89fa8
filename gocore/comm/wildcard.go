package comm

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"dfccl/gocore/call"
	"dfccl/gocore/cuda"
	"dfccl/gocore/fault"
	"dfccl/gocore/gpu"
	"dfccl/gocore/match"
	"dfccl/gocore/shm"
	"dfccl/gocore/task"
)

// wildcard is a receive from any source. It becomes an ordinary receive once a send has come.
type wildcard struct {
	call.Work
	task    task.Task
	since   time.Time
	mark    *gpu.Mark    // Until the stream has passed it, the buffer is not ready.
	blocked atomic.Int64 // The thread that waits for it.
	bound   atomic.Pointer[Work]
	settled chan struct{} // Closed once it is bound or has ended.
}

// wildcards holds the unbound ones, oldest first. The goroutine runs while there are any.
type wildcards struct {
	mu        sync.Mutex
	queue     []*wildcard
	next      int // The source to try first, so that none is starved.
	goroutine sync.WaitGroup
	alone     atomic.Bool // Every other rank has gone.
}

// receiveFromAny needs a hold on c.
func (c *Comm) receiveFromAny(t *task.Task) (_ *Work, err error) {
	w := &wildcard{task: *t, since: time.Now(), settled: make(chan struct{})}
	w.task.MustFind = true
	// By the time that a send comes, the stream may be blocked or gone.
	if t.Memory == call.Device && t.Stream != call.NoStream {
		if w.mark, err = c.gpu.Engine().Mark(cuda.Stream(t.Stream)); err != nil {
			return nil, err
		}
		w.task.Stream = call.NoStream
	}
	c.wildcards.mu.Lock()
	defer c.wildcards.mu.Unlock()
	switch {
	case c.closed.Load():
		w.fail(ErrClosed)
	case len(c.wildcards.queue) > 0:
		c.wildcards.queue = append(c.wildcards.queue, w)
	default:
		c.wildcards.queue = []*wildcard{w}
		c.wildcards.goroutine.Go(c.bindWildcards)
	}
	return &Work{outcome: &w.Work, comm: c, peer: call.AnySource, wildcard: w}, nil
}

// join waits for the goroutine of a closed communicator.
func (all *wildcards) join() {
	all.mu.Lock()
	all.mu.Unlock() //nolint:staticcheck // Whoever held it has started the goroutine, and later holders see closed.
	all.goroutine.Wait()
}

func (w *wildcard) fail(err error) {
	w.End(err)
	close(w.settled)
}

func (w *wildcard) await(interrupt call.Interrupt) error {
	w.blocked.Store(int64(unix.Gettid()))
	defer w.blocked.Store(0)
	ticker := time.NewTicker(call.InterruptPeriod)
	defer ticker.Stop()
	for asked := time.Now(); ; {
		select {
		case <-w.settled:
			return nil
		case <-ticker.C:
			if err := interrupt.Poll(&asked, time.Now()); err != nil {
				return err
			}
		}
	}
}

func (c *Comm) bindWildcards() {
	const quickest, slowest = 10 * time.Microsecond, time.Millisecond
	for pause := quickest; ; pause = min(pause*5/4, slowest) {
		c.wildcards.mu.Lock()
		queue := slices.Clone(c.wildcards.queue)
		c.wildcards.mu.Unlock()

		settled, starved := map[*wildcard]bool{}, map[int64]bool{}
		for _, w := range queue {
			// A younger receive must not take the send that comes just after an older one has looked.
			if !starved[w.task.Tag] && c.settle(w) {
				settled[w], pause = true, quickest
			} else {
				starved[w.task.Tag] = true
			}
		}

		c.wildcards.mu.Lock()
		c.wildcards.queue = slices.DeleteFunc(c.wildcards.queue, func(w *wildcard) bool { return settled[w] })
		left := len(c.wildcards.queue)
		c.wildcards.mu.Unlock()
		if left == 0 {
			return
		}
		shm.Nap(pause)
	}
}

// settle binds w to a send or fails it, if it can do either.
func (c *Comm) settle(w *wildcard) bool {
	if time.Since(w.since) > c.table.Timeout {
		_ = c.table.Fail(fault.New(fault.Timeout, "rank %d timed out after %v in a receive from any source: no rank sent with tag %d",
			c.place.Rank, c.table.Timeout, w.task.Tag))
	}
	err := c.table.Failure()
	if err == nil && c.closed.Load() {
		err = c.cancelled()
	}
	if err == nil && w.mark != nil && !w.mark.Passed() {
		return false
	}
	alone := c.wildcards.alone.Load() // First, since a rank sends before it goes.
	for i := 0; err == nil && i < c.place.Size; i++ {
		w.task.Peer = (c.wildcards.next + i) % c.place.Size
		var bound *Work
		if err = c.plan(&w.task); err == nil {
			bound, err = c.submit(&w.task)
		}
		if errors.Is(err, match.ErrNotFound) {
			err = nil
		} else if err == nil {
			c.wildcards.next = w.task.Peer + 1
			w.bound.Store(bound)
			bound.Notify(w.End)
			close(w.settled)
			return true
		}
	}
	if err == nil && alone {
		err = c.table.Fail(fault.New(fault.Peer, "rank %d waits for a send with tag %d from any source, but every other rank has gone",
			c.place.Rank, w.task.Tag))
	}
	if err != nil {
		w.fail(err)
	}
	return err != nil
}
