package match

import (
	"sync/atomic"

	"dfccl/gocore/call"
	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
)

// keptSplits is how many unmatched uneven all-to-alls a rank keeps the counts of. A slot has
// room only for a checksum, which tells that ranks disagree but not on what.
const keptSplits = 16

type splits struct {
	slot        atomic.Uint64 // Its tag above its index, or 0.
	gives, gets [plan.MaxSeats]uint64
}

func (s Slot) word() uint64 { return s.Tag<<16 | uint64(s.Index) }

// balance cancels to zero over the ranks if each pair agrees.
func balance(c *call.Call, rank int) (sum uint64) {
	term := func(from, to int, count uint64) uint64 { return Mix(count<<12 | uint64(from)<<6 | uint64(to)) }
	for peer := range c.InputCounts {
		sum += term(rank, peer, c.InputCounts[peer]) - term(peer, rank, c.OutputCounts[peer])
	}
	return sum
}

// keepSplits reuses only the entry of an operation that all have joined, so a rank that runs far ahead
// keeps its oldest, which are the first to be compared.
func (t *Table) keepSplits(c *call.Call, slot Slot) {
	for i := range t.notes[t.Rank].splits {
		kept := &t.notes[t.Rank].splits[i]
		if word := kept.slot.Load(); t.slots[uint16(word)].claim.Load() != word>>16<<1|1 {
			copy(kept.gives[:], c.InputCounts)
			copy(kept.gets[:], c.OutputCounts)
			kept.slot.Store(slot.word())
			return
		}
	}
}

// splitsDiffer explains an operation whose last seat has just found it out of balance.
func (t *Table) splitsDiffer(c *call.Call, slot Slot) error {
	gives, gets := make([][]uint64, t.Size), make([][]uint64, t.Size)
	for rank := range t.Size {
		for i := range t.notes[rank].splits {
			if kept := &t.notes[rank].splits[i]; kept.slot.Load() == slot.word() {
				gives[rank], gets[rank] = kept.gives[:t.Size], kept.gets[:t.Size]
			}
		}
	}
	gives[t.Rank], gets[t.Rank] = c.InputCounts, c.OutputCounts
	for from := range t.Size {
		for to := range t.Size {
			if gives[from] != nil && gets[to] != nil && gives[from][to] != gets[to][from] {
				return fault.New(fault.Mismatch,
					"ranks disagree on %s (%s): %s sends %d elements to %s, which expects %d; the former passed "+
						"input counts %v, and the latter output counts %v",
					c.Name(t.Rank), c.Signature, t.Who(from), gives[from][to], t.Who(to), gets[to][from], gives[from], gets[to])
			}
		}
	}
	return fault.New(fault.Mismatch,
		"ranks disagree on %s (%s): some rank's input count for a peer is not that peer's output count for it, and one "+
			"of the two was over %d such operations ahead; %s passed input counts %v and output counts %v",
		c.Name(t.Rank), c.Signature, keptSplits, t.Who(t.Rank), c.InputCounts, c.OutputCounts)
}
