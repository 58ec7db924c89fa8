package gpu

import (
	"time"
	"unsafe"

	"dfccl/gocore/cuda"
	"dfccl/gocore/gpu/abi"
)

// Where ranks take turns on a GPU, a kernel that waits for a peer wastes its whole time slice. So
// a wait begins with attempts, between which the stream is parked on a word that peers set when
// they move. The usual kernel comes last, and the watcher sets the word too, so parking can
// delay an operation but never stop it.
const (
	mostAttempts = 64
	longestPark  = 20 * time.Millisecond
)

func (t *Team) wakeAt(rank int) uint64 { return t.inTable(unsafe.Pointer(&t.table.Member(rank).Wake)) }

// attempts returns how many a plan may need: one for each hop, and for each round of a pass in turn.
func (t *Team) attempts(en *entry) int {
	if !t.timeSliced || en.Captured {
		return 0
	}
	hops := 5
	if en.Plan.Eager.Program == nil {
		hops = 8 + 2*int(en.Plan.Staged.Rounds)
	}
	// A wake may come from each peer.
	return min(hops+int(en.Route.Seats)-2, mostAttempts)
}

func (t *Team) park(l *abi.Launch, attempts int, stream cuda.Stream) (err error) {
	blocks := t.layout.Machine.Lanes
	if isEager(&l.Op) {
		blocks = int(l.Op.Lanes)
	}
	for ; attempts > 0 && err == nil; attempts-- {
		if err = t.engine.launch(l, abi.RoleAttempt, blocks, abi.Threads, stream); err == nil {
			err = t.engine.Context.WaitValue(stream, cuda.Ptr(t.wakeAt(t.table.Rank)), 1)
		}
	}
	return err
}

// unpark bounds each park.
func (t *Team) unpark(now time.Time) {
	if t.woken = t.timeSliced && (t.stopped != nil || now.Sub(t.wokenAt) > longestPark); t.woken {
		t.wokenAt = now
		t.table.Member(t.table.Rank).Wake.Store(1)
	}
}
