package comm

import (
	"slices"
	"testing"

	"dfccl/gocore/call"
	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
)

func inOrder(c *Config) { c.InOrder = true }

func TestInOrderOperationsSeeEachOthersResults(t *testing.T) {
	for _, count := range []int{eagerCount, stagedCount} {
		comms, submitted := open(t, 2, inOrder), make(chan struct{})
		together(t, 2, func(rank int) {
			if rank == 1 {
				<-submitted
			}
			buffer := filled(count, 1)
			var last *Work
			for range 10 {
				last = start(t, comms[rank], sum("", buffer))
			}
			if rank == 0 {
				close(submitted)
			}
			succeeds(t, wait(last))
			holds(t, buffer, 1<<10)
		})
	}
}

func TestKeysAndTransfersOvertakeInOrderOperations(t *testing.T) {
	comms := open(t, 2, inOrder)
	together(t, 2, func(rank int) {
		c, ordered, keyed, message := comms[rank], filled(4, 1), filled(4, 2), filled(stagedCount, int32(rank))
		var first *Work
		if rank == 0 {
			first = start(t, c, sum("", ordered))
		}
		succeeds(t, run(c, sum("key", keyed)))
		succeeds(t, run(c, transfer(plan.Send+plan.Kind(rank), 1-rank, 0, message)))
		if rank == 1 {
			first = start(t, c, sum("", ordered))
		}
		succeeds(t, wait(first))
		holds(t, ordered, 2)
		holds(t, keyed, 4)
		holds(t, message, 0)
	})
}

func TestReceivesFromAnySourceTakeEachSendOnceAndInOrder(t *testing.T) {
	const size, each = 4, 5
	for _, count := range []int{eagerCount, stagedCount} {
		comms := open(t, size)
		together(t, size, func(rank int) {
			if rank != 0 {
				for number := range each {
					succeeds(t, run(comms[rank], transfer(plan.Send, 0, 7, filled(count, int32(100*rank+number)))))
				}
				return
			}
			var works []*Work
			var buffers [][]int32
			for range (size - 1) * each {
				buffers = append(buffers, filled(count, -1))
				works = append(works, start(t, comms[0], transfer(plan.Recv, call.AnySource, 7, buffers[len(buffers)-1])))
			}
			taken := make([]int, size)
			for i, w := range works {
				if succeeds(t, wait(w)) {
					holds(t, buffers[i], int32(100*w.Peer()+taken[w.Peer()]))
					taken[w.Peer()]++
				}
			}
			if !slices.Equal(taken, []int{0, each, each, each}) {
				t.Errorf("took %v messages from the ranks", taken)
			}
		})
	}
}

func TestAReceiveFromAnySourceFailsOnceAllSendersHaveGone(t *testing.T) {
	comms := open(t, 2)
	w := start(t, comms[0], transfer(plan.Recv, call.AnySource, 0, filled(4, 0)))
	succeeds(t, comms[1].Close())
	fails(t, wait(w), fault.Peer, "every other rank has gone")
}

func TestCloseCancelsAReceiveFromAnySource(t *testing.T) {
	comms := open(t, 2)
	w := start(t, comms[0], transfer(plan.Recv, call.AnySource, 0, filled(4, 0)))
	if w.Peer() != call.AnySource {
		t.Errorf("the peer is %d before any rank has sent", w.Peer())
	}
	succeeds(t, comms[0].Close())
	fails(t, wait(w), fault.Closed, "closed the communicator")
}
