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
// takes 8 MiB with up to 8 ranks.
func newLayout(rank, size int, options Options) *arena.Layout {
	if !options.Compact {
		return layoutWith(rank, size, options, 16<<20, 12<<20, 8<<20)
	}
	const whole, inboxes, slack = 8 << 20, 2 << 20, 128 << 10
	fixed := layoutWith(rank, size, options, inboxes, 0, 0)
	left := max(whole-slack-int64(fixed.Bytes-fixed.Machine.Collective.Stage-fixed.Machine.Pair.Stage), 2<<20)
	return layoutWith(rank, size, options, inboxes, uint64(left*3/4), uint64(left/4))
}

func layoutWith(rank, size int, options Options, inboxes, stage, pairStage uint64) *arena.Layout {
	return arena.New(plan.Machine{
		Collective: plan.Room{Inbox: max(8<<10, inboxes/uint64(size*arena.Credits)), Stage: stage},
		Pair:       plan.Room{Inbox: 8 << 10, Stage: pairStage},
		Lanes:      options.Lanes,
		Direct:     true,
		OneMemory:  options.OneGPU,
		Packets:    true,
		Sweep:      128 << 10, // With both halves, all the blocks of a GPU stage within its L2.
		OneHop:     256 << 10,
		TwoHops:    512 << 10,
	}, rank, size)
}
