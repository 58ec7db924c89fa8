package comm

import (
	"fmt"
	"maps"

	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"dfccl/gocore/call"
	"dfccl/gocore/fault"
	"dfccl/gocore/match"
	"dfccl/gocore/shm"
	"dfccl/gocore/task"
	"dfccl/gocore/waits"
)

// identity tells an operation from all others of its communicator at this rank.
type identity struct {
	slot              match.Slot
	number            uint64
	seat              uint8
	inOrder, onDevice bool
}

func identify(t *task.Task) identity {
	id := identity{t.Slot, t.Number, 0, t.InOrder, t.Memory == call.Device}
	if t.Route != nil {
		id.seat = t.Route.Seat
	}
	return id
}

type syncOp struct {
	comm *Comm
	id   identity
}

// syncCall is one call of Synchronize. The process's lock covers it.
type syncCall struct {
	node   waits.ID
	thread int
	ops    map[syncOp]bool
}

// covers reports whether the call waits for a pending operation. A device sync waits for one that is
// matched and has a stream behind it.
func (s *syncCall) covers(op *standing) bool {
	return s.ops[syncOp{op.comm, op.id}] && !op.ended() && (!op.streams.Awaited || !op.Matched)
}

// needs has one operation stand for all that the same ranks hold up.
func (s *syncCall) needs(v *view) (needs waits.Graph) {
	type sort struct {
		comm                 *Comm
		unsubmitted, unready string
		awaited              bool
		alone                bool // It may end without its peers.
	}
	seen := map[sort]bool{}
	for _, op := range v.ops {
		key := sort{op.comm, fmt.Sprint(op.Unsubmitted), fmt.Sprint(op.Unready), op.streams.Awaited, op.end != op.node}
		if len(op.missing()) > 0 && !seen[key] && s.covers(op) {
			seen[key] = true
			needs = append(needs, waits.Need{
				Nodes: []waits.ID{s.node}, Until: []waits.Step{op.step("is synchronising with")}, Grade: waits.Certain, Yields: !key.awaited,
			})
		}
	}
	return needs
}

// look reports whether the call still covers any operation, and whether some rank has yet to come to one.
func (s *syncCall) look(comms []*Comm) (pending, stalled bool) {
	var ops []*standing
	for _, c := range comms {
		c.gpu.Each(func(op *task.Task, streams task.Streams) { ops = append(ops, c.standingOf(op, streams)) })
	}
	for _, op := range ops {
		if op.errand == nil {
			op.look()
		} else if op.Standing = op.comm.proxy.Look(op.errand, func(int) *waits.Ledger { return nil }); op.ended() {
			op.Started, op.Matched = []int{op.comm.place.Rank}, true // Its stand-in has yet to end.
		}
		if s.covers(op) {
			pending, stalled = true, stalled || !op.Matched || len(op.Unready) > 0
		}
	}
	return pending, stalled
}

// stuck returns the operations that the call covers, if none of them can end before it returns.
func (s *syncCall) stuck(v *view) (ops []syncOp) {
	behind := v.graph.Where(func(n *waits.Need) bool { return n.Grade >= waits.Likely }).Behind(s.node)
	for _, op := range v.ops {
		if !s.covers(op) {
			continue
		}
		if op.streams.Awaited || !behind[op.end] {
			return nil
		}
		ops = append(ops, syncOp{op.comm, op.id})
	}
	return ops
}

// Synchronize blocks until a device synchronisation would cover every device operation
// that this process has submitted, but for those that cannot end before it returns.
func Synchronize() (passedOver int, err error) {
	p, s := &thisProcess, &syncCall{node: newID(), ops: map[syncOp]bool{}}
	var comms, busy []*Comm
	p.mu.Lock()
	for _, c := range p.comms {
		if before := len(s.ops); c.gpu != nil && c.hold() {
			defer c.release()
			c.gpu.Each(func(op *task.Task, _ task.Streams) { s.ops[syncOp{c, identify(op)}] = true })
			if comms = append(comms, c); len(s.ops) > before {
				busy = append(busy, c)
			}
		}
	}
	p.mu.Unlock()

	if len(busy) > 0 {
		passedOver, err = p.synchronize(s, busy)
	}
	for _, c := range comms {
		if failure := c.table.Failure(); err == nil && failure != nil && (slices.Contains(busy, c) || !c.told.Load() && c.gpu.Dropped()) {
			err = c.tell(failure)
		}
	}
	return passedOver, err
}

// synchronize takes a place in the graph only once it has stalled.
func (p *Process) synchronize(s *syncCall, comms []*Comm) (passedOver int, err error) {
	const patience = 200 * time.Microsecond
	defer func() {
		if s.thread != 0 {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.syncs = slices.DeleteFunc(p.syncs, func(other *syncCall) bool { return other == s })
			p.refresh(time.Now())
		}
	}()
	var asked time.Time
	for began := time.Now(); ; {
		now := time.Now()
		pending, stalled := s.look(comms)
		if !pending || slices.ContainsFunc(comms, func(c *Comm) bool { return c.table.Failure() != nil }) {
			return 0, nil
		}
		if stalled && now.Sub(began) >= patience {
			p.mu.Lock()
			if s.thread == 0 {
				s.thread, p.syncs = unix.Gettid(), append(p.syncs, s)
			}
			stuck := s.stuck(p.refresh(now))
			p.mu.Unlock()
			for _, op := range stuck {
				op.comm.passed.add(op.id)
			}
			if len(stuck) > 0 {
				return len(stuck), nil
			}
		}
		if err := comms[0].interrupt.Poll(&asked, now); err != nil {
			return 0, err
		}
		shm.Nap(max(time.Since(now), min(now.Sub(began)/64, quickPeriod)))
	}
}

// passed is the operations that Synchronize has passed over and nobody has waited for since.
type passed struct {
	any atomic.Bool
	mu  sync.Mutex
	ids map[identity]bool
}

func (p *passed) add(id identity) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ids == nil {
		p.ids = map[identity]bool{}
	}
	p.ids[id] = true
	p.any.Store(true)
}

// heed notes a wait for an operation.
func (p *passed) heed(id identity) {
	if !p.any.Load() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.ids, id)
	if id.inOrder {
		maps.DeleteFunc(p.ids, func(other identity, _ bool) bool { return other.inOrder && other.number < id.number })
	}
	p.any.Store(len(p.ids) > 0)
}

func (p *passed) unheeded() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.ids) == 0 {
		return nil
	}
	return fault.New(fault.Invalid, "a synchronisation returned before %d operations had ended, because the ranks "+
		"were waiting for each other, and the program never waited for them; what it read from their buffers "+
		"may be wrong, so call wait() on each asynchronous operation", len(p.ids))
}
