// Package task is an operation on its way through an executor: the call, its
// plan and its slot. It also says why one cannot finish. It imports arena, call,
// fault, match and plan.
package task

import (
	"fmt"
	"strings"
	"time"

	"dfccl/gocore/arena"
	"dfccl/gocore/call"
	"dfccl/gocore/fault"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
)

// Task is one seat's share of one operation.
type Task struct {
	call.Call
	Plan  plan.Plan
	Route *arena.Route
	Slot  match.Slot
	// Seen is when Diagnose first found the task pending. Submitting reads no clock.
	Seen time.Time
	// Blocked is the thread that has been waiting for the task for a while, Unseen or 0.
	Blocked int
}

// Unseen stands for a thread that may be waiting for a task's callback.
const Unseen = -1

// Prepare plans a call that has passed Check.
func (t *Task) Prepare(library *plan.Library, layout *arena.Layout) error {
	t.Route = layout.Route(t.Kind, max(t.Peer, 0))
	if !library.Plan(&layout.Machine, t.Request(), &t.Plan) {
		return t.Refuse(fault.Limit, "the buffers are too large for this communicator's staging memory")
	}
	return nil
}

// Buffered reports whether pushing with a credit is all that the task has to do.
// A graph's send is not, because a sender could then get many replays ahead.
func (t *Task) Buffered() bool { return t.Kind == plan.Send && !t.Captured }

// Matched reports whether every seat has submitted the operation.
func (t *Task) Matched(table *match.Table) bool {
	for seat := range int(t.Route.Seats) {
		if !table.Submitted(t.Slot, seat) {
			return false
		}
	}
	return true
}

// Hopeless reports whether some seat has not submitted the operation and never will.
func (t *Task) Hopeless(table *match.Table) bool {
	for seat := range int(t.Route.Seats) {
		if !table.MaySubmit(t.Route.Rank(seat)) && !table.Submitted(t.Slot, seat) {
			return true
		}
	}
	return false
}

// Diagnose returns why the task will not finish, or nil if it still may. gone
// holds, for each rank that will do no more, what became of it.
func (t *Task) Diagnose(table *match.Table, gone []string, now time.Time) error {
	if t.Seen.IsZero() {
		t.Seen = now
	}
	reached := func(seat int, phase match.Phase) bool {
		return table.Place(t.Slot.Index, seat).Reached(t.Slot.Tag, phase)
	}
	if reached(int(t.Route.Seat), match.Abandoned) {
		return nil
	}
	for seat := range int(t.Route.Seats) {
		if rank := t.Route.Rank(seat); gone[rank] != "" && !reached(seat, match.Replayed) {
			return fault.New(fault.Peer, "rank %d %s before it finished %s (%s), which rank %d waits for",
				rank, gone[rank], t.Name(table.Rank), t.Signature, table.Rank)
		}
	}
	if now.Sub(t.Seen) < table.Timeout {
		return nil
	}

	stages := [...]string{"not submitted by", "not yet reached by the stream of", "started but not finished by"}
	var ranks [len(stages)][]int
	for seat := range int(t.Route.Seats) {
		stage := 2
		switch {
		case reached(seat, match.Replayed):
			continue
		case !table.Submitted(t.Slot, seat):
			stage = 0
		case !reached(seat, match.Arriving):
			stage = 1
		}
		ranks[stage] = append(ranks[stage], t.Route.Rank(seat))
	}
	var causes []string
	for stage, text := range stages {
		if len(ranks[stage]) > 0 {
			causes = append(causes, fmt.Sprintf("%s ranks %v", text, ranks[stage]))
		}
	}
	return fault.New(fault.Timeout, "rank %d timed out after %v in %s (%s): %s",
		table.Rank, table.Timeout, t.Name(table.Rank), t.Signature, strings.Join(causes, "; "))
}
