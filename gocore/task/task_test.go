package task

import (
	"testing"
	"time"

	"dfccl/gocore/arena"
	"dfccl/gocore/call"
	"dfccl/gocore/fault"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
	"dfccl/gocore/shm"
)

const size, timeout = 4, time.Minute

// submit has some ranks join one operation, and returns the last one's view of it.
func submit(t *testing.T, c call.Call, ranks ...int) (task *Task, table *match.Table) {
	region, err := shm.Map(nil, match.Bytes(size))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(region.Release)
	for _, rank := range ranks {
		task, table = &Task{Call: c}, match.Open(region, rank, size, timeout)
		if err := task.Prepare(plan.NewLibrary(rank, size), arena.New(plan.Machine{Lanes: 1}, rank, size)); err != nil {
			t.Fatal(err)
		}
		if task.Slot, err = table.Join(&task.Call, task.Route); err != nil {
			t.Fatal(err)
		}
	}
	return task, table
}

func reach(task *Task, table *match.Table, seat int, phase match.Phase) {
	table.Place(task.Slot.Index, seat).State.Store(match.State(task.Slot.Tag, phase))
}

func expect(t *testing.T, err error, code fault.Code, text string) {
	t.Helper()
	if fault.CodeOf(err) != code || err != nil && err.Error() != text {
		t.Errorf("got code %d: %v\nwant code %d: %s", fault.CodeOf(err), err, code, text)
	}
}

func TestLookSaysHowFarEachRankGot(t *testing.T) {
	task, table := submit(t, call.Call{Count: 5, Key: "k"}, 2, 1, 0)
	check := func(want Progress) {
		t.Helper()
		if got := Look(table, task.Slot, task.Route); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	reach(task, table, 0, match.Offered)
	reach(task, table, 1, match.Queued)
	check(Progress{Unsubmitted: 1 << 3, Unready: 1 << 2, Started: 1<<0 | 1<<1})
	reach(task, table, 2, match.Held)
	reach(task, table, 1, match.Done)
	check(Progress{Unsubmitted: 1 << 3, Unready: 1 << 2, Started: 1 << 0})
	reach(task, table, 0, match.Abandoned)
	check(Progress{})
}

func TestLookGivesATransfersRanksAndNotItsSeats(t *testing.T) {
	task, table := submit(t, call.Call{Kind: plan.Recv, Count: 1, Peer: 3, Tag: 8}, 2)
	if got := Look(table, task.Slot, task.Route); got != (Progress{Unsubmitted: 1 << 3, Unready: 1 << 2}) {
		t.Errorf("got %+v", got)
	}
}

func TestTooManyRounds(t *testing.T) {
	task := Task{Kind: plan.Send, Count: 1 << 37}
	expect(t, task.Prepare(plan.NewLibrary(0, 1), arena.New(plan.Machine{Lanes: 1}, 0, 1)), fault.Limit,
		"send: the buffers are too large for this communicator's staging memory")
}
