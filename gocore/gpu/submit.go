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
	var l abi.Launch
	blocking := w == nil
	en, err := t.enter(op, w, nil, &l.Op)
	if err != nil || op.Stream == call.NoStream {
		return err
	}
	stream := cuda.Stream(op.Stream)
	if en.work != nil {
		err = e.post(&l, stream)
	} else {
		err = e.launchBlocking(&l, abi.RoleRunGate, abi.RoleRun, op.Plan.Volume, stream)
	}
	if err != nil {
		return t.notLaunched(en.entry, err)
	}
	if en.work == nil {
		e.confirm(en.succession, l.Op.Ticket)
	} else if blocking {
		return en.work.orderOrGiveUp(stream)
	}
	return nil
}

// entered is what a submitter may read of its entry, which can end as soon as it is launched.
type entered struct {
	entry *entry
	work  *Work
	succession
}

// enter makes an operation pending, and copies it to `to` for its launch. A blocking one, which
// comes with no work, gets one if a single launch cannot both start it and wait.
func (t *Team) enter(op *task.Task, w *Work, batch *leader, to *abi.Op) (entered, error) {
	if op.InOrder && !op.InLine {
		t.joining.Lock()
		defer t.joining.Unlock()
	}
	en, spins, err := t.reserve(op, w == nil, batch)
	if err != nil {
		return entered{}, err
	}
	if w == nil && !spins {
		w = &Work{team: t}
	}
	en.work = w
	result := entered{entry: en, work: w}
	if err = t.enroll(en); err == nil {
		op.Slot, op.Number = en.Slot, en.Number
		result.succession, err = t.publish(en, to)
	}
	if err != nil {
		t.engine.mu.Lock()
		defer t.engine.mu.Unlock()
		if en.MustFind {
			en.Errand = nil // It is tried again, with another source.
		}
		t.engine.recycle(en)
		return entered{}, err
	}
	return result, nil
}

// notLaunched fails the communicator, since peers may have matched the entry already.
func (t *Team) notLaunched(en *entry, cause error) error {
	err := t.table.Fail(fault.New(fault.System, "%s could not start %s: %v", t.table.Who(t.table.Rank), en.Kind, cause))
	t.engine.mu.Lock()
	defer t.engine.mu.Unlock()
	if !en.Captured {
		t.engine.retire(en, err)
	}
	return err
}

// reserve takes a record and, for a blocking call, says whether one launch can both start it and wait.
func (t *Team) reserve(op *task.Task, blocking bool, batch *leader) (_ *entry, spins bool, _ error) {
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
	if e.spare = e.spare[:len(e.spare)-1]; len(e.spare) > 0 {
		e.spare[len(e.spare)-1].warm()
	}
	en.Task, en.team, en.streams.On = *op, t, e.Identify(op.Stream)
	t.follow(en)
	spins = blocking && t.attempts(en) == 0 && en.after == nil && !en.firstInGraph && t.admit(en, en.streams.On)
	if spins && batch != nil {
		batch.add(en)
	}
	return en, spins, nil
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

// publish makes an entry pending, and copies its operation. One with no stream
// goes on the submission queue.
func (t *Team) publish(en *entry, to *abi.Op) (succession, error) {
	e := t.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if t.stopped != nil {
		en.Entry.End(t.stopped)
		return succession{}, t.stopped // The kernels may have been told to abandon it, with its stream none the wiser.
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
	*to = en.op
	e.succeed(en)
	e.pending = append(e.pending, en)
	if t.pending++; en.IsPart() {
		t.parts++
	}
	if en.work != nil {
		en.work.entry = en
		if e.waited && !en.IsPart() {
			e.burst, e.waited = 0, false
		}
		if !en.InOrder && en.Stream != call.NoStream {
			e.burst++
		}
	} else {
		en.Entry.Blocks(timeline.StreamWaits)
		en.markAwaited()
		en.hold(en.streams.On, en.Sequence)
	}
	if e.period > slowest || en.work != nil && e.period > 2*fastest {
		e.period = fastest
		e.bell.Ring()
	}
	if en.Stream != call.NoStream {
		return en.succession, nil
	}
	next := e.mailbox.Submitted
	e.mailbox.Submissions[next%abi.Records] = en.op
	atomic.StoreUint32(&e.mailbox.Submitted, next+1)
	e.rouseDaemon(int(en.op.Lanes))
	return succession{}, nil
}
