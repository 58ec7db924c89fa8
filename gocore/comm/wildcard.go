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
	"dfccl/gocore/plan"
	"dfccl/gocore/shm"
	"dfccl/gocore/task"
	"dfccl/gocore/waits"
)

// wildcard is a receive from any source. It becomes an ordinary receive once a send has come.
type wildcard struct {
	call.Work
	call    call.Call // As it was asked for. Only the goroutine uses task.
	task    task.Task
	node    waits.ID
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
	binding   sync.Mutex // Held from before a receive takes a send until it is known to have.
	next      int        // The source to try first, so that none is starved.
	goroutine sync.WaitGroup
	alone     atomic.Bool // Every other rank has gone.
}

// receiveFromAny needs a hold on c.
func (c *Comm) receiveFromAny(t *task.Task) (_ *Work, err error) {
	w := &wildcard{task: *t, node: newID(), since: time.Now(), settled: make(chan struct{})}
	w.task.MustFind, w.call = true, t.Call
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
	if w.task.Errand != nil && w.task.Memory == call.Device {
		w.task.Errand.Retire()
	}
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
	c.wildcards.binding.Lock()
	defer c.wildcards.binding.Unlock()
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
		if c.proxy == nil {
			w.task.Route = c.layout(w.task.Memory).Route(plan.Recv, w.task.Peer)
		}
		var bound *Work
		bound, err = c.submit(&w.task)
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
		err = c.table.Fail(fault.New(fault.Peer, "%s waits for a send with tag %d from any source, but every other rank has gone",
			c.table.Call(c.place.Rank), w.task.Tag))
	}
	if err != nil {
		w.fail(err)
	}
	return err != nil
}

func (all *wildcards) survey(c *Comm) (ops []*standing) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, w := range all.queue {
		op := &standing{Call: w.call, comm: c, node: w.node, end: w.node, thread: int(w.blocked.Load()), since: w.since, wildcard: w}
		if op.thread == 0 && w.HasCallbacks() {
			op.thread = task.Unseen
		}
		for rank := range c.place.Size {
			op.Unsubmitted = append(op.Unsubmitted, rank)
		}
		ops = append(ops, op)
	}
	return ops
}

// kindOfSend is the same for the sends that one receive from any source could take.
func (c *Comm) kindOfSend(to int, tag int64) waits.ID {
	return waits.ID(fingerprint([]uint64{c.table.ID, uint64(to), uint64(tag)}))
}

// takes returns waits.Statement.Takes.
func (v *view) takes() (kinds []waits.ID) {
	for _, op := range v.ops {
		if op.wildcard != nil {
			kinds = append(kinds, op.comm.kindOfSend(op.comm.place.Rank, op.Tag))
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// mayBeTaken reports whether the operation is a send that its receiver may match with no thread free.
func (op *standing) mayBeTaken(receiver *waits.Statement) bool {
	if op.Kind != plan.Send || receiver == nil {
		return false
	}
	_, found := slices.BinarySearch(receiver.Takes, op.comm.kindOfSend(op.Peer, op.Tag))
	return found
}

func (c *Comm) mayHaveSent(rank int, tag int64) bool {
	if c.proxy != nil {
		return c.proxy.MayHaveSent(rank, tag, c.abroad.ledgers[rank])
	}
	return c.table.MayHaveSent(rank, tag)
}

// wildcardNeeds finds a receive from any source blocked only if every sender is. Its own
// rank could be the sender too, which is too rare to make a cycle less than likely.
func (c *Comm) wildcardNeeds(op *standing, said map[witness]*waits.Statement) waits.Graph {
	if !c.wildcards.binding.TryLock() {
		return nil
	}
	defer c.wildcards.binding.Unlock()
	need := waits.Need{Nodes: []waits.ID{op.node}, Grade: waits.Likely, Group: waits.ID(c.table.ID), Because: "no rank has sent"}
	for rank := range c.place.Size {
		known := c.witness(rank)
		if op.wildcard.bound.Load() != nil || op.wildcard.Ended() || said[known].Next == 0 || c.mayHaveSent(rank, op.Tag) {
			return nil
		}
		if rank != c.place.Rank && c.fate(rank) == "" {
			need.Until = append(need.Until, waits.Step{Node: said[known].Next})
		}
	}
	certain := need
	certain.Grade, certain.Until = waits.Certain, append(slices.Clone(need.Until), waits.Step{Node: said[c.witness(c.place.Rank)].Next})
	return waits.Graph{need, certain}
}
