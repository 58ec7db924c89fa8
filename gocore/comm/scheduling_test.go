package comm

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"dfccl/gocore/arena"
	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
)

func TestTenThousandInOppositeOrders(t *testing.T) {
	const operations = 10_000
	// A rank that blocks in each call leaves its peer to find the one job that can move.
	for _, blocking := range []int{-1, 0, 1} {
		comms, began := open(t, 2), time.Now()
		together(t, 2, func(rank int) {
			buffers, pending := make([][]int32, operations), []*Work{}
			for i := range operations {
				if rank == 1 {
					i = operations - 1 - i
				}
				buffers[i] = filled(eagerCount, int32(i+rank))
				if request := sum(fmt.Sprint(i), buffers[i]); rank != blocking {
					pending = append(pending, start(t, comms[rank], request))
				} else if !succeeds(t, run(comms[rank], request)) {
					return
				}
			}
			for _, w := range pending {
				if !succeeds(t, wait(w)) {
					return
				}
			}
			for i, buffer := range buffers {
				holds(t, buffer, int32(2*i+1))
			}
		})
		t.Logf("blocking rank %d: %v", blocking, time.Since(began))
		if comms[0].Info().Preemptions+comms[1].Info().Preemptions == 0 {
			t.Error("no preemption was counted")
		}
	}
}

func TestInFlightLimit(t *testing.T) {
	// The last operation is pending for as long as all the others take.
	comms := open(t, 2, func(c *Config) { c.Timeout = 10 * patience })
	var pending []*Work
	buffers := [2][]int32{filled(arena.Slots, 1), filled(arena.Slots, 2)}
	for rank, c := range comms {
		for i := range arena.Slots {
			pending = append(pending, start(t, c, sum("", buffers[rank][i:i+1])))
		}
		if rank == 0 {
			for _, key := range []string{"", "one more"} {
				fails(t, run(c, sum(key, filled(1, 0))), fault.Limit, "16384 operations in flight")
			}
		}
	}
	for _, w := range pending {
		succeeds(t, wait(w))
	}
	holds(t, slices.Concat(buffers[:]...), 3)
	// The refused call took no number.
	together(t, 2, func(rank int) { succeeds(t, run(comms[rank], sum("", buffers[rank]))) })
	holds(t, slices.Concat(buffers[:]...), 6)
}

func TestSmallSendsAreBuffered(t *testing.T) {
	for _, count := range []int{0, 1, 1024} {
		comms := open(t, 2)
		for i := range int32(arena.PairCredits) {
			buffer := filled(count, i)
			succeeds(t, run(comms[0], transfer(plan.Send, 1, 7, buffer)))
			clear(buffer)
		}
		// With no credit left a send waits, however small, and so cannot fill the table.
		last := start(t, comms[0], transfer(plan.Send, 1, 8, filled(count, 99)))
		if last.outcome.Ended() {
			t.Errorf("a send of %d elements ended with no credit and no receive", count)
		}
		buffer := make([]int32, count)
		succeeds(t, run(comms[1], transfer(plan.Recv, 0, 8, buffer)))
		holds(t, buffer, 99)
		succeeds(t, wait(last))

		succeeds(t, comms[0].Close()) // What it has sent outlives it.
		for i := range int32(arena.PairCredits) {
			succeeds(t, run(comms[1], transfer(plan.Recv, 0, 7, buffer)))
			holds(t, buffer, i)
		}
	}
}

func TestBatchExchanges(t *testing.T) {
	comms := open(t, 3)
	together(t, 3, func(rank int) {
		got, left := make([]int32, stagedCount), (rank+2)%3
		succeeds(t, Run([]Op{
			newOp(comms[rank], transfer(plan.Send, (rank+1)%3, 0, filled(stagedCount, int32(rank))), false),
			newOp(comms[rank], transfer(plan.Recv, left, 0, got), false),
		}))
		holds(t, got, int32(left))
	})
}

// repeat has a peer answer as many all-reduces as the returned function makes.
func repeat(t testing.TB, count int) (allReduce func()) {
	comms, stopped := open(t, 2), make(chan error)
	loop := func(rank int) func() error {
		request, ops := sum("", make([]int32, count)), make([]Op, 1)
		return func() error {
			ops[0] = newOp(comms[rank], request, false)
			return Run(ops)
		}
	}
	go func() {
		var err error
		for answer := loop(1); err == nil; {
			err = answer()
		}
		stopped <- err
	}()
	t.Cleanup(func() {
		succeeds(t, comms[0].Abort())
		fails(t, <-stopped, fault.Peer)
	})
	ask := loop(0)
	return func() {
		if err := ask(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestBlockingCallAllocatesNothing(t *testing.T) {
	for _, count := range []int{eagerCount, 10_000} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			allReduce := repeat(t, count)
			thisProcess.mu.Lock() // The count is of the whole process, so the monitor must pause.
			defer thisProcess.mu.Unlock()
			if allocations := testing.AllocsPerRun(50, allReduce); allocations != 0 {
				t.Errorf("%v allocations per call", allocations)
			}
		})
	}
}

func BenchmarkAllReduce(b *testing.B) {
	for _, bytes := range []int{8, 1 << 10, 16 << 10, 256 << 10, 16 << 20} {
		b.Run(fmt.Sprint(bytes, "B"), func(b *testing.B) {
			allReduce := repeat(b, bytes/4)
			b.SetBytes(int64(bytes))
			b.ReportAllocs()
			for b.Loop() {
				allReduce()
			}
		})
	}
}
