package match

import (
	"math/bits"
	"sync/atomic"

	"dfccl/gocore/arena"
)

// News marks the slots whose rows may have changed in one rank's host arena, so
// that the rank need not poll the operations that it has set aside. Any rank posts,
// after its store. The owner collects, and then looks at the rows.
//
// A rank that has set nothing aside does not collect. Its marks then stay set, and
// posting to it writes nothing.
type News struct {
	summary [arena.Slots / 64 / 64]atomic.Uint64 // A bit per word of marks.
	marks   [arena.Slots / 64]atomic.Uint64
	_       [2016]byte // Up to a page, which keeps what follows the table aligned.
}

// Post marks a slot.
func (n *News) Post(slot uint32) {
	mark(n.marks[:], slot)
	mark(n.summary[:], slot/64)
}

func mark(set []atomic.Uint64, index uint32) {
	if word, bit := &set[index/64], uint64(1)<<(index%64); word.Load()&bit == 0 {
		word.Or(bit)
	}
}

// Collect unmarks each marked slot, and then visits it.
func (n *News) Collect(visit func(slot uint32)) {
	for i := range n.summary {
		if n.summary[i].Load() == 0 {
			continue
		}
		for words := n.summary[i].Swap(0); words != 0; words &= words - 1 {
			word := 64*i + bits.TrailingZeros64(words)
			for marks := n.marks[word].Swap(0); marks != 0; marks &= marks - 1 {
				visit(uint32(64*word + bits.TrailingZeros64(marks)))
			}
		}
	}
}
