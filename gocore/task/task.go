// Package task is an operation on its way through an executor: the call, its plan, its
// slot, and how far each rank has got with it. It imports arena, call, fault, match, plan,
// timeline and waits.
package task

import (
	"errors"
	"time"

	"dfccl/gocore/arena"
	"dfccl/gocore/call"
	"dfccl/gocore/fault"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
	"dfccl/gocore/timeline"
	"dfccl/gocore/waits"
)

// Task is one seat's share of one operation.
type Task struct {
	call.Call
	Plan  plan.Plan
	Route *arena.Route
	Slot  match.Slot
	// Errand is set if the operation spans hosts.
	Errand Errand
	// Timeline, which may be nil, is where Join makes Entry.
	Timeline *timeline.Ring
	Entry    timeline.Entry
	// Seen is when the monitor first found the task pending.
	Seen time.Time
	// Blocked is the thread that has been waiting for the task for a while, Unseen or 0.
	Blocked int
}

// Unseen stands for a thread that may be waiting for a task's callback.
const Unseen = -1

// Stream is a CUDA stream. Thread is 0 but for a per-thread default stream.
type Stream struct {
	Handle         uintptr
	Device, Thread int
}

// Streams is a device task's place in the streams. The tickets order it with the others of its context.
type Streams struct {
	Awaited bool // Some stream waits for it.
	On      Stream
	Ticket  uint64
	// Holds waits for the task, ahead of all that it got with a ticket above HeldAt, unless that is 0.
	Holds  Stream
	HeldAt uint64
}

// Prepare plans a call that has passed Check.
func (t *Task) Prepare(library *plan.Library, layout *arena.Layout) error {
	t.Route = layout.Route(t.Kind, max(t.Peer, 0))
	if !library.Plan(&layout.Machine, t.Request(), &t.Plan) {
		return t.Refuse(fault.Limit, "the buffers are too large for this communicator's staging memory")
	}
	if t.Plan.Tiny {
		t.Route = layout.Tiny()
	}
	return nil
}

// Join gives a prepared task its slot. It fails as match.Table.Join does.
func (t *Task) Join(table *match.Table) (err error) {
	if t.Errand != nil {
		return t.enrol(table)
	}
	if t.Slot, err = table.Join(&t.Call, t.Route); err != nil && errors.Is(err, match.ErrNotFound) {
		return err
	}
	if t.Begin(table); err != nil {
		t.Entry.End(err)
	}
	return err
}

// Begin makes the task's Entry.
func (t *Task) Begin(table *match.Table) {
	t.Entry = t.Timeline.Begin(&t.Call, waits.ID(table.ID), table.RankOf(table.Rank), t.Slot.Index, t.Slot.Tag)
}

// Buffered reports whether pushing with a credit is all that the task has to do.
// A graph's send is not, because a sender could then get many replays ahead.
func (t *Task) Buffered() bool { return t.Kind == plan.Send && !t.Captured }
