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
	inbox := func(all uint64) uint64 { return max(8<<10, all/uint64(size*arena.Credits)) }
	m := plan.Machine{
		Pair:    plan.Room{Inbox: 8 << 10},
		Lanes:   options.Lanes,
		Packets: true,
		Direct:  true,
		Pushes:  true,
		Costs:   costsOf(options.Link, options.TimeSliced, size),
		Sweep:   128 << 10, // With both halves, all the blocks of a GPU stage within its L2.

	}
	if options.TimeSliced {
		m.Sweep = 4 << 20 // Each round costs a turn of every rank.
	}
	if options.Compact {
		const whole, slack = 8 << 20, 128 << 10
		m.Collective.Inbox = inbox(2 << 20)
		if size > 4 {
			m.Collective.Inbox = inbox(1 << 20) // The rows take the rest.
		}
		bare := arena.New(m, rank, size)
		left := uint64(max(whole-slack-int64(bare.Bytes-bare.Machine.Collective.Stage-bare.Machine.Pair.Stage), 2<<20))
		m.Collective.Stage, m.Pair.Stage = left*3/4, left/4
		return arena.New(m, rank, size)
	}
	m.Collective, m.Pair.Stage, m.Purses = plan.Room{Inbox: inbox(16 << 20), Stage: 12 << 20}, 8<<20, 1
	m.Tiny.Inbox, m.TinyPurses = 16<<10, min(32, 256/size)
	if options.TimeSliced {
		m.Collective.Stage = 36 << 20
	}
	return arena.New(m, rank, size)
}
