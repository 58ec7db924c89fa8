package task

import (
	"iter"
	"math/bits"

	"dfccl/gocore/arena"
	"dfccl/gocore/match"
)

// Ranks is a set of ranks, with a bit for each.
type Ranks uint64

// Has reports whether a rank is in the set.
func (r Ranks) Has(rank int) bool { return r>>rank&1 != 0 }

// Count returns the size of the set.
func (r Ranks) Count() int { return bits.OnesCount64(uint64(r)) }

// All yields the ranks in order.
func (r Ranks) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for left := uint64(r); left != 0 && yield(bits.TrailingZeros64(left)); {
			left &= left - 1
		}
	}
}

// Progress sorts the ranks that have not finished an operation by how far they have got.
type Progress struct {
	Unsubmitted Ranks
	Unready     Ranks // Their stream or an earlier operation holds it back.
	Started     Ranks
}

// Unfinished returns all of them.
func (p Progress) Unfinished() Ranks { return p.Unsubmitted | p.Unready | p.Started }

// Look returns an operation's progress, which is empty once this rank's seat has ended.
func Look(table *match.Table, slot match.Slot, route *arena.Route) (p Progress) {
	for seat := range int(route.Seats) {
		rank, state := Ranks(1)<<route.Rank(seat), table.Place(slot.Index, seat).State.Load()
		switch {
		case state >= match.State(slot.Tag, match.Replayed):
		case !table.Submitted(slot, seat):
			p.Unsubmitted |= rank
		case state < match.State(slot.Tag, match.Arriving) || state == match.State(slot.Tag, match.Held):
			p.Unready |= rank
		default:
			p.Started |= rank
		}
	}
	// Last, since from then on the slot may be another operation's.
	if table.Place(slot.Index, int(route.Seat)).Reached(slot.Tag, match.Abandoned) {
		return Progress{}
	}
	return p
}
