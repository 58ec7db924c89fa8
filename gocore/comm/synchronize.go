package comm

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"dfccl/gocore/call"
	"dfccl/gocore/fault"
	"dfccl/gocore/match"
	"dfccl/gocore/shm"
	"dfccl/gocore/task"
)

// identity tells an operation from all others of its communicator at this rank.
type identity struct {
	slot              match.Slot
	number            uint64
	seat              uint8
	inOrder, onDevice bool
}

func identify(t *task.Task) identity {
	return identity{t.Slot, t.Number, t.Route.Seat, t.InOrder, t.Memory == call.Device}
}

type syncOp struct {
	comm *Comm
	id   identity
}

// syncCall is one call of Synchronize. The wait graph's lock covers it.
type syncCall struct {
	token   uint64
	ops     map[syncOp]bool
	waiting int
	stuck   []syncOp
}

// note takes in how a pending operation stands, and reports whether the call waits for it.
func (s *syncCall) note(c *Comm, op standing) bool {
	key := syncOp{c, op.id}
	switch {
	case !s.ops[key] || op.awaited && op.matched: // A device sync waits for the latter.
		return false
	case !op.awaited && slices.Contains(op.blockers, s.token):
		s.stuck = append(s.stuck, key)
	default:
		s.waiting++
	}
	return true
}

// Synchronize blocks until a device synchronisation would cover every device operation
// that this process has submitted, but for those that cannot end before it returns.
func Synchronize() (passedOver int, err error) {
	g, s := &everyone, &syncCall{token: rand.Uint64() | 1, ops: map[syncOp]bool{}}
	var comms []*Comm
	g.mu.Lock()
	for _, c := range g.comms {
		before := len(s.ops)
		if c.gpu != nil {
			c.gpu.Each(func(op *task.Task, _ bool) { s.ops[syncOp{c, identify(op)}] = true })
		}
		if len(s.ops) > before && c.hold() {
			defer c.release()
			comms = append(comms, c)
		}
	}
	if len(comms) == 0 {
		g.mu.Unlock()
		return 0, nil
	}
	g.syncs = append(g.syncs, s)

	var asked time.Time
	for began := time.Now(); err == nil; {
		if g.refresh(); s.waiting == 0 {
			break
		}
		g.mu.Unlock()
		shm.Nap(min(time.Since(began)/64, time.Millisecond))
		err = comms[0].interrupt.Poll(&asked, time.Now())
		for _, c := range comms {
			err = cmp.Or(err, c.table.Failure())
		}
		g.mu.Lock()
	}
	if err == nil {
		for _, op := range s.stuck {
			op.comm.passed.add(op.id)
		}
	}
	passedOver = len(s.stuck)
	g.syncs = slices.DeleteFunc(g.syncs, func(other *syncCall) bool { return other == s })
	g.refresh()
	g.mu.Unlock()

	for _, c := range comms {
		err = cmp.Or(err, c.table.Failure())
	}
	return passedOver, err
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
