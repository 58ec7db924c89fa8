package comm

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"dfccl/gocore/call"
	"dfccl/gocore/elem"
	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
)

func TestMismatchIsNamedOnEveryRank(t *testing.T) {
	uneven := func(c *call.Call, counts ...uint64) {
		c.Kind, c.InputCounts, c.OutputCounts = plan.AllToAllV, counts, []uint64{1, 1, 1}
	}
	for name, m := range map[string]struct {
		kind   plan.Kind
		differ func(*call.Call)
		says   []string
	}{
		"kind":     {plan.AllReduce, func(c *call.Call) { c.Kind = plan.AllGather }, []string{"all_reduce of", "all_gather of"}},
		"barrier":  {plan.AllReduce, func(c *call.Call) { c.Kind = plan.Barrier }, []string{"all_reduce of", "barrier"}},
		"count":    {plan.AllReduce, func(c *call.Call) { c.Count = 3 }, []string{"rank 1 passed all_reduce of 3 int32"}},
		"empty":    {plan.AllGather, func(c *call.Call) { c.Count = 0 }, []string{"rank 1 passed all_gather of 0 int32"}},
		"type":     {plan.AllToAll, func(c *call.Call) { c.Type = elem.Float32 }, []string{"int32", "float32"}},
		"operator": {plan.ReduceScatter, func(c *call.Call) { c.Reduction = elem.Max }, []string{"with sum", "with max"}},
		"root":     {plan.Broadcast, func(c *call.Call) { c.Peer = 2 }, []string{"at root 0", "at root 2"}},
		"counts":   {plan.AllToAllV, func(c *call.Call) { uneven(c, 1, 1, 2) }, []string{"all_to_all_v", "rank 1 sends 2 elements to rank 2, which expects 1"}},
	} {
		for key, count := range map[string]int{"": eagerCount, "fc1": 20_000} {
			t.Run(fmt.Sprint(name, " ", count), func(t *testing.T) {
				comms, named := open(t, 3), "collective number 0"
				if key != "" {
					named = `key "fc1"`
				}
				together(t, 3, func(rank int) {
					output, request := filled(3*count, -1), sum(key, filled(3*count, 1))
					request.Kind, request.Count, request.Output = m.kind, uint64(count), address(output)
					if m.kind == plan.AllToAllV {
						uneven(&request, 1, 1, 1)
					}
					if rank == 1 {
						m.differ(&request)
					}
					fails(t, run(comms[rank], request), fault.Mismatch, append([]string{named}, m.says...)...)
					holds(t, output, -1)
					fails(t, run(comms[rank], sum("later", output)), fault.Mismatch, named)
				})
			})
		}
	}
}

func TestMismatchedTransfer(t *testing.T) {
	comms, output := open(t, 3), filled(5, -1)
	bystander := start(t, comms[2], sum("", filled(1, 0)))
	succeeds(t, run(comms[0], transfer(plan.Send, 1, 9, filled(4, 1))))
	for _, err := range []error{
		run(comms[1], transfer(plan.Recv, 0, 9, output)), run(comms[0], sum("", filled(1, 0))), wait(bystander),
	} {
		fails(t, err, fault.Mismatch, "from rank 0 to rank 1 with tag 9", "send of 4 int32", "recv of 5 int32")
	}
	holds(t, output, -1)
}

func TestTimeoutNamesWhoIsMissing(t *testing.T) {
	comms := open(t, 3)
	output := filled(stagedCount, 1)
	comms[0].table.Timeout = time.Millisecond // Start-up must not have so little.
	other := start(t, comms[1], sum("grad", filled(stagedCount, 1)))
	for _, err := range []error{run(comms[0], sum("grad", output)), wait(other), run(comms[2], sum("grad", output))} {
		fails(t, err, fault.Timeout, "rank 0 timed out after 1ms", `key "grad"`, "not submitted by rank 2")
	}
	holds(t, output, 1)
}

func TestStartUpTimesOut(t *testing.T) {
	config := newConfig(2)
	config.Timeout = 50 * time.Millisecond
	_, err := Init(config)
	fails(t, err, fault.Timeout, "timed out after 50ms")
}

func TestAbortFailsEveryRank(t *testing.T) {
	comms, called := open(t, 3), make(chan error)
	mine := start(t, comms[0], sum("a", filled(1, 0)))
	start(t, comms[1], sum("b", filled(1, 0))).Notify(func(err error) { called <- err })
	go func() { called <- run(comms[2], sum("c", filled(1, 0))) }()
	succeeds(t, comms[0].Abort())

	ended, err := mine.Test()
	if !ended {
		t.Error("Abort returned before it let go of the buffers")
	}
	fails(t, err, fault.Closed, "rank 0 aborted")
	fails(t, run(comms[0], sum("", filled(1, 0))), fault.Closed, "rank 0 aborted")
	fails(t, <-called, fault.Peer, "rank 0 aborted")
	fails(t, <-called, fault.Peer, "rank 0 aborted")
	succeeds(t, comms[0].Close())
	fails(t, comms[0].Abort(), fault.Closed)
}

func TestCloseFinishesWhatIsMatchedAndCancelsTheRest(t *testing.T) {
	comms := open(t, 2)
	buffers := [][]int32{filled(stagedCount, 1), filled(stagedCount, 2)}
	theirs := start(t, comms[1], sum("both", buffers[1]))
	alone := start(t, comms[0], sum("alone", filled(1, 0)))
	blocked := make(chan error)
	go func() { blocked <- run(comms[0], sum("blocked", filled(1, 0))) }()
	mine := start(t, comms[0], sum("both", buffers[0]))
	succeeds(t, comms[0].Close())

	if !mine.outcome.Ended() || !alone.outcome.Ended() {
		t.Error("an operation outlived Close")
	}
	succeeds(t, errors.Join(wait(mine), wait(theirs)))
	holds(t, buffers[0], 3)
	holds(t, buffers[1], 3)
	fails(t, wait(alone), fault.Closed, "cancelled")
	fails(t, <-blocked, fault.Closed)
	fails(t, comms[0].Close(), fault.Closed)
	fails(t, run(comms[0], sum("", buffers[0])), fault.Closed)
	_, err := comms[0].Split(0, 0)
	fails(t, err, fault.Closed)
}

func TestPeerThatClosed(t *testing.T) {
	comms := open(t, 3)
	succeeds(t, comms[2].Close())
	// The others may go on for as long as they do not need it.
	buffer := make([]int32, stagedCount)
	receive := start(t, comms[1], transfer(plan.Recv, 0, 0, buffer))
	time.Sleep(2 * monitorPeriod)
	succeeds(t, errors.Join(run(comms[0], transfer(plan.Send, 1, 0, filled(stagedCount, 4))), wait(receive)))
	holds(t, buffer, 4)
	together(t, 2, func(rank int) {
		fails(t, run(comms[rank], sum("grad", filled(1, 0))), fault.Peer, "rank 2 closed the communicator", `key "grad"`)
	})
}

func TestInterrupts(t *testing.T) {
	var pressed atomic.Bool
	interruptible := func(c *Config) { c.Interrupt = func() bool { return pressed.Swap(false) } }

	t.Run("a wait leaves the operation pending", func(t *testing.T) {
		comms, buffer := open(t, 2, interruptible), filled(1, 1)
		w := start(t, comms[0], sum("", buffer))
		pressed.Store(true)
		fails(t, wait(w), fault.Interrupted)
		succeeds(t, run(comms[1], sum("", filled(1, 2))))
		eventually(t, "the operation ends with no waiter", w.outcome.Ended)
		succeeds(t, w.outcome.Err())
		holds(t, buffer, 3)
	})
	for name, calls := range map[string]int{"a blocking call aborts": 1, "a blocking batch aborts": 2} {
		t.Run(name, func(t *testing.T) {
			comms, buffer := open(t, 2, interruptible), filled(2, 1)
			ops := []Op{newOp(comms[0], sum("", buffer[:1]), false), newOp(comms[0], sum("", buffer[1:]), false)}
			pressed.Store(true)
			fails(t, Run(ops[:calls]), fault.Interrupted)
			fails(t, run(comms[1], sum("", filled(1, 2))), fault.Peer, "rank 0 gave up", "interrupted")
			holds(t, buffer, 1)
		})
	}
	t.Run("start-up", func(t *testing.T) {
		config := newConfig(2)
		interruptible(&config)
		pressed.Store(true)
		_, err := Init(config)
		fails(t, err, fault.Interrupted)
	})
}
