package gpu

import (
	"sync/atomic"
	"unsafe"

	"dfccl/gocore/call"
	"dfccl/gocore/cuda"

	"dfccl/gocore/fault"
	"dfccl/gocore/gpu/abi"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
	"dfccl/gocore/task"
)

// entry is the host's side of a record.
type entry struct {
	task.Task
	team     *Team
	work     *Work // Nil for a blocking call.
	op       abi.Op
	extents  extentTable
	graph    *cuda.GraphLife // If captured.
	awaited  bool
	spinners []spinner // The streams that have a kernel waiting for it.
	// holds is the latest stream to be ordered behind it, if holdsOne.
	holds    spinner
	holdsOne bool
	// after is the place of the operation that it is held behind, or nil.
	after        *match.Place
	afterTag     uint64
	firstInGraph bool
	at           int // In Engine.pending.
	record       uint16
}

func (en *entry) place() *match.Place { return en.team.table.Place(en.Slot.Index, int(en.Route.Seat)) }

// replay returns the tag of a captured entry's latest replay, and whether that is under way.
func (en *entry) replay() (uint64, bool) {
	tag, phase := en.place().Load()
	return tag, tag >= en.op.FirstTag && phase <= match.Queued
}

// Classify settles where a call's buffers are, and refuses any that are not there.
func (t *Team) Classify(c *call.Call) error {
	context := t.engine.Context
	in, out := context.Inspect(cuda.Ptr(uintptr(c.Input)), cuda.Ptr(uintptr(c.Output)))
	if c.Memory == call.Auto {
		c.Memory = call.Host
		if in.Kind >= cuda.OnDevice || out.Kind >= cuda.OnDevice {
			c.Memory = call.Device
		}
	}
	if c.Memory == call.Device && c.Stream != call.NoStream {
		var err error
		if c.Capture, c.Captured, err = context.Capture(cuda.Stream(c.Stream)); err != nil {
			return c.Refuse(fault.Invalid, "the stream cannot be used: %v", err)
		}
		if !c.Captured {
			c.Capture = 0
		}
	}
	if err := t.checkBuffer(c, "input", in, c.Input, c.InputBytes); err != nil {
		return err
	}
	return t.checkBuffer(c, "output", out, c.Output, c.OutputBytes)
}

func (t *Team) checkBuffer(c *call.Call, name string, p cuda.Pointer, address unsafe.Pointer, bytes uint64) error {
	room, ordinal := uint64(p.Start)+p.Size-uint64(uintptr(address)), t.engine.Context.Ordinal
	switch {
	case bytes == 0:
		return nil
	case p.Kind == cuda.OnDevice && c.Memory == call.Host:
		return c.Refuse(fault.Invalid, "the %s is on GPU %d, but the operation is on host memory", name, p.Ordinal)
	case p.Kind == cuda.OnDevice && p.Ordinal != ordinal:
		return c.Refuse(fault.Invalid, "the %s is on GPU %d, but the communicator is on GPU %d", name, p.Ordinal, ordinal)
	case p.Kind == cuda.Pageable && c.Memory == call.Device && !c.Captured:
		// A graph's own allocations are unknown to CUDA until it runs.
		return c.Refuse(fault.Invalid, "the %s is in host memory, but the operation is on GPU %d", name, ordinal)
	case p.Kind >= cuda.OnDevice && p.Size > 0 && bytes > room:
		return c.Refuse(fault.Invalid, "the %s needs %d bytes, but its allocation ends after %d", name, bytes, room)
	}
	return nil
}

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
		err = t.table.Fail(fault.New(fault.System, "rank %d could not start %s: %v", t.table.Rank, op.Kind, err))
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

func (e *Engine) post(l *abi.Launch, stream cuda.Stream) error {
	if l.Op.Flags&abi.FlagCaptured != 0 {
		if err := e.launch(l, abi.RoleSettle, 1, narrowThreads, stream); err != nil {
			return err
		}
	}
	if l.Op.Eager.Program == 0 {
		return e.launch(l, abi.RolePost, 1, narrowThreads, stream)
	}
	return e.launch(l, abi.RolePost, 1, threadsFor(&l.Op), stream)
}

// threadsFor gives a small operation no more warps than it has rows for, since idle ones
// still take issue slots.
func threadsFor(op *abi.Op) int {
	if op.Eager.Program == 0 {
		return abi.Threads
	}
	rows := int(op.Eager.Chunk/plan.Row) * int(max(1, op.Route.Seats-1))
	return min(max(narrowThreads, 32*rows), abi.Threads)
}

// launchBlocking holds a stream until the operation has ended. Behind a gate, a
// large operation waits on one block and then runs on all.
func (e *Engine) launchBlocking(l *abi.Launch, gate, role, volume uint64, stream cuda.Stream) error {
	if volume >= gateVolume {
		if err := e.launch(l, gate, 1, narrowThreads, stream); err != nil {
			return err
		}
	}
	return e.launch(l, role, int(l.Op.Lanes), threadsFor(&l.Op), stream)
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
	en.Task, en.team = *op, t
	t.follow(en)
	return en, blocking && en.after == nil && !en.firstInGraph && t.admit(en, cuda.Stream(op.Stream)), nil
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
	if en.Slot, err = t.table.Join(&en.Call, en.Route); err != nil {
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
		return t.stopped // The kernels may have been told to abandon it, with its stream none the wiser.
	}
	if en.InOrder {
		*t.lastOf(en) = en
	}
	e.ticket += 2
	en.op.Ticket, en.at = e.ticket, len(e.pending)
	l.Op = en.op
	e.pending = append(e.pending, en)
	t.pending++
	if en.work != nil {
		en.work.entry = en
	} else {
		en.markAwaited()
		en.holds, en.holdsOne = spinnerOf(cuda.Stream(en.Stream)), true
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

func (en *entry) markAwaited() {
	if !en.awaited && !en.Captured {
		en.awaited = true
		if en.owesResult() {
			en.team.awaited++
		}
	}
}

// owesResult reports whether a stream would go on with a wrong result if the entry were abandoned.
func (en *entry) owesResult() bool { return en.awaited && !en.OnlyGives(en.team.table.Rank) }

// retire ends a pending entry.
func (e *Engine) retire(en *entry, err error) {
	last := e.pending[len(e.pending)-1]
	e.pending[en.at], last.at = last, en.at
	e.pending = e.pending[:len(e.pending)-1]
	en.team.pending--
	if last := en.team.lastOf(en); *last == en {
		*last = nil
	}
	if en.owesResult() {
		en.team.awaited--
		en.team.lost = en.team.lost || err != nil
	}
	if en.work != nil {
		en.work.End(err)
	}
	e.recycle(en)
}

func (e *Engine) recycle(en *entry) {
	e.extents.put(en.extents)
	e.spinners.dismiss(en)
	en.team, en.work, en.graph, en.extents, en.awaited, en.holdsOne = nil, nil, nil, extentTable{}, false, false
	e.spare = append(e.spare, en)
}
