package gpu

import (
	"sync/atomic"

	"dfccl/gocore/call"
	"dfccl/gocore/cuda"
	"dfccl/gocore/fault"
	"dfccl/gocore/gpu/abi"
	"dfccl/gocore/task"
	"dfccl/gocore/timeline"
)

// Run orders an operation on its stream, and the stream behind it.
func (t *Team) Run(op *task.Task) error { return t.submit(op, nil) }

// Submit makes an operation ready in the order of its stream, and holds nothing behind it.
func (t *Team) Submit(op *task.Task) (*Work, error) {
	w := &Work{team: t}
	return w, t.submit(op, w)
}

func (t *Team) submit(op *task.Task, w *Work) error {
	e := t.engine
	e.quiet.RLock()
	defer e.quiet.RUnlock()
	en, spins, err := t.reserve(op, w == nil)
	if err != nil {
		return err
	}
	orders := w == nil && !spins
	if orders {
		w = &Work{team: t}
	}
	en.work = w
	var l abi.Launch
	if err = t.enroll(en); err == nil {
		op.Slot, op.Number = en.Slot, en.Number
		err = t.publish(en, &l)
	}
	if err != nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.recycle(en)
		return err
	}
	if op.Stream == call.NoStream {
		return nil
	}
	stream := cuda.Stream(op.Stream)
	if w != nil {
		err = e.post(&l, stream)
	} else {
		err = e.launchBlocking(&l, abi.RoleRunGate, abi.RoleRun, op.Plan.Volume, stream)
	}
	if err != nil {
		// Peers may have matched it already, so it cannot be taken back.
		err = t.table.Fail(fault.New(fault.System, "%s could not start %s: %v", t.table.Who(t.table.Rank), op.Kind, err))
		e.mu.Lock()
		defer e.mu.Unlock()
		if !op.Captured {
			e.retire(en, err)
		}
		return err
	}
	if orders {
		return w.order(stream)
	}
	return nil
}

// reserve takes a record and, for a blocking call, says whether one launch can both start it and wait.
func (t *Team) reserve(op *task.Task, blocking bool) (_ *entry, spins bool, _ error) {
	e := t.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if t.stopped != nil {
		return nil, false, t.stopped
	}
	if len(e.spare) == 0 && len(e.records) == abi.Records {
		if e.reap(); len(e.spare) == 0 {
			return nil, false, op.Refuse(fault.Limit,
				"GPU %d already has %d operations in flight or in graphs, which is the limit", e.Context.Ordinal, abi.Records)
		}
	}
	if len(e.spare) == 0 {
		e.records = append(e.records, &entry{record: uint16(len(e.records))})
		e.spare = append(e.spare, e.records[len(e.records)-1])
	}
	en := e.spare[len(e.spare)-1]
	e.spare = e.spare[:len(e.spare)-1]
	en.Task, en.team, en.streams.On = *op, t, e.Identify(op.Stream)
	t.follow(en)
	return en, blocking && en.after == nil && !en.firstInGraph && t.admit(en, en.streams.On), nil
}

// enroll gets a reserved entry all else that it needs. Joining comes last, as only it cannot be undone.
func (t *Team) enroll(en *entry) (err error) {
	e := t.engine
	if en.Plan.Extents != nil {
		if en.extents, err = e.extents.get(e); err != nil {
			return err
		}
		copy(en.extents.pieces[:], en.Plan.Extents)
	}
	if en.Captured {
		if en.graph, err = e.Context.Attach(cuda.Stream(en.Stream)); err != nil {
			return err
		}
	}
	if err = en.Join(t.table); err != nil {
		return err
	}
	t.describe(en)
	return nil
}

// publish makes an entry pending, and copies its operation to l. One with no stream
// goes on the submission queue.
func (t *Team) publish(en *entry, l *abi.Launch) error {
	e := t.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if t.stopped != nil {
		en.Entry.End(t.stopped)
		return t.stopped // The kernels may have been told to abandon it, with its stream none the wiser.
	}
	if en.Captured {
		en.Entry.End(nil) // The timeline has its capture, and not its replays.
		en.Entry = timeline.Entry{}
	}
	if en.InOrder {
		*t.lastOf(en) = en
	}
	e.ticket += 2
	en.op.Ticket, en.streams.Ticket, en.at = e.ticket, e.ticket, len(e.pending)
	l.Op = en.op
	e.pending = append(e.pending, en)
	t.pending++
	if en.work != nil {
		en.work.entry = en
	} else {
		en.Entry.Blocks(timeline.StreamWaits)
		en.markAwaited()
		en.hold(en.streams.On)
	}
	if e.period > slowest || en.work != nil && e.period > 2*fastest {
		e.period = fastest
		e.bell.Ring()
	}
	if en.Stream != call.NoStream {
		return nil
	}
	next := e.mailbox.Submitted
	e.mailbox.Submissions[next%abi.Records] = en.op
	atomic.StoreUint32(&e.mailbox.Submitted, next+1)
	e.rouseDaemon(en.Plan.Lanes)
	return nil
}
