package gpu

import (
	"dfccl/gocore/arena"
	"dfccl/gocore/plan"
)

const (
	// gateVolume is the least that an operation sends for a gate to be worth its launch.
	gateVolume = 4 << 20
	// streamingBytes is the least buffer that is kept from displacing the staging in L2.
	streamingBytes = 4 << 20
)

// Lanes returns how many blocks a rank should use on a GPU that it shares with
// sharers ranks, itself included. All their blocks must fit at once, with room to spare.
func Lanes(sms, sharers int) int {
	most := plan.MaxLanes
	if sharers == 1 {
		most = 32 // Enough to fill NVLink, and the rest is for the user's kernels.
	}
	return max(1, min(most, sms*8/11/sharers))
}

// newLayout sizes the arena. A compact one, for ranks that all have a communicator already,
// takes 8 MiB with 8 ranks.
func newLayout(rank, size, lanes int, compact bool) *arena.Layout {
	inboxes, stage, pairStage := uint64(16<<20), uint64(12<<20), uint64(8<<20)
	if compact {
		inboxes, stage, pairStage = 2<<20, 2<<20, 1<<20
	}
	return arena.New(plan.Machine{
		Collective: plan.Room{Inbox: max(8<<10, inboxes/uint64(size*arena.Credits)), Stage: stage},
		Pair:       plan.Room{Inbox: 8 << 10, Stage: pairStage},
		Lanes:      lanes,
		Packets:    true,
		Sweep:      128 << 10, // With both halves, all the blocks of a GPU stage within its L2.
		OneHop:     256 << 10,
		TwoHops:    512 << 10,
	}, rank, size)
}
