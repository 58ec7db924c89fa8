package host

import (
	"sync/atomic"
	"time"

	"dfccl/gocore/shm"
)

// neighbours counts the other ranks last seen on this processor, whom spinning would keep waiting.
func (t *Team) neighbours() (count int) {
	here := shm.CPU() + 1
	if mine := &t.table.Member(t.table.Rank).CPU; mine.Load() != here {
		mine.Store(here)
	}
	for rank := range t.table.Size {
		if rank != t.table.Rank && t.table.Member(rank).CPU.Load() == here {
			count++
		}
	}
	return count
}

var (
	epoch    = time.Now()
	shunning atomic.Int64 // Until when, from epoch, this process does not yield.
)

// yield offers the core to another thread, unless that has lately cost a whole time slice. A rank
// would give it back at its next stall, so the taker was other work, which only a sleeper preempts.
// Among several neighbours a long absence proves nothing.
func yield(now time.Time, neighbours int) (yielded bool) {
	const slice, penalty = 500 * time.Microsecond, 32
	if neighbours > 1 {
		shm.Yield()
		return true
	}
	before := now.Sub(epoch)
	if before < time.Duration(shunning.Load()) {
		return false
	}
	shm.Yield()
	if away := time.Since(epoch) - before; away > slice {
		shunning.Store(int64(before + min(penalty*away, time.Second)))
	}
	return true
}
