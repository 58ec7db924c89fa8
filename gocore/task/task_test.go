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

func TestTimeoutSaysHowFarEachRankGot(t *testing.T) {
	task, table := submit(t, call.Call{Signature: call.Signature{Count: 5}, Key: "k"}, 2, 1, 0)
	reach(task, table, 0, match.Offered)
	reach(task, table, 1, match.Queued)
	gone, start := make([]string, size), time.Unix(1, 0)
	expect(t, task.Diagnose(table, gone, start), fault.OK, "")
	expect(t, task.Diagnose(table, gone, start.Add(timeout-1)), fault.OK, "")
	expect(t, task.Diagnose(table, gone, start.Add(timeout)), fault.Timeout,
		`rank 0 timed out after 1m0s in the collective with key "k" (all_reduce of 5 float32 with sum on the host): `+
			"not submitted by ranks [3]; not yet reached by the stream of ranks [2]; started but not finished by ranks [0 1]")
	reach(task, table, 0, match.Done)
	expect(t, task.Diagnose(table, gone, start.Add(timeout)), fault.OK, "")
}

func TestDepartureMattersOnlyIfTheRankIsNeeded(t *testing.T) {
	task, table := submit(t, call.Call{Signature: call.Signature{Kind: plan.Recv, Count: 1}, Peer: 3, Tag: 8}, 2)
	now := time.Unix(1, 0)
	expect(t, task.Diagnose(table, []string{"died", "died", "", ""}, now), fault.OK, "")
	expect(t, task.Diagnose(table, []string{3: "died"}, now), fault.Peer,
		"rank 3 died before it finished the transfer from rank 3 to rank 2 with tag 8 "+
			"(recv of 1 float32 on the host), which rank 2 waits for")
	reach(task, table, plan.Sender, match.Done)
	expect(t, task.Diagnose(table, []string{3: "died"}, now), fault.OK, "")
}

func TestMatchedNeedsEverySeat(t *testing.T) {
	for joined := 1; joined <= size; joined++ {
		task, table := submit(t, call.Call{}, []int{3, 0, 2, 1}[:joined]...)
		if got := task.Matched(table); got != (joined == size) {
			t.Errorf("with %d of %d seats, Matched is %t", joined, size, got)
		}
	}
}

func TestTooManyRounds(t *testing.T) {
	task := Task{Call: call.Call{Signature: call.Signature{Kind: plan.Send, Count: 1 << 37}}}
	expect(t, task.Prepare(plan.NewLibrary(0, 1), arena.New(plan.Machine{Lanes: 1}, 0, 1)), fault.Limit,
		"send: the buffers are too large for this communicator's staging memory")
}
