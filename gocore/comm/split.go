package comm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"unsafe"

	"dfccl/gocore/call"
	"dfccl/gocore/elem"
	"dfccl/gocore/plan"
	"dfccl/gocore/waits"
)

// splitKey cannot be a user's, whose keys are C strings.
const splitKey = "split\x00"

// Split is collective. The ranks of one color form a communicator, ordered by order
// and then by rank. A negative color gets nil.
func (c *Comm) Split(color, order int32) (*Comm, error) {
	number := c.splits.Add(1)
	type wish struct{ color, order, rank, nonce int64 }
	wishes := make([]wish, c.place.Size)
	mine := &wishes[c.place.Rank]
	*mine = wish{int64(color), int64(order), int64(c.place.Rank), int64(newID())}

	op := Op{Comm: c}
	op.Task.Call = call.Call{
		Signature: call.Signature{Kind: plan.AllGather, Type: elem.Uint8, Count: uint64(unsafe.Sizeof(*mine)), Memory: call.Host},
		Key:       splitKey, Input: unsafe.Pointer(mine), Output: unsafe.Pointer(&wishes[0]),
	}
	if err := Run([]Op{op}); err != nil || color < 0 {
		return nil, err
	}
	wishes = slices.DeleteFunc(wishes, func(w wish) bool { return w.color != int64(color) })
	slices.SortStableFunc(wishes, func(a, b wish) int { return cmp.Compare(a.order, b.order) })

	child := c.founder
	child.place.Size = len(wishes)
	child.place.Rank = slices.IndexFunc(wishes, func(w wish) bool { return w.rank == int64(c.place.Rank) })
	child.place.Address.Name = fmt.Sprintf("split %x", wishes[0].nonce)
	if r := c.roster; r != nil {
		cards := make([]card, len(wishes))
		for rank, w := range wishes {
			cards[rank] = r.cards[w.rank]
		}
		child.seat(waits.ID(wishes[0].nonce), cards, r.gateway)
	}
	child.name = fmt.Sprintf("%.200s/%d.%d", c.table.Name(), number, color)
	return child.found(context.Background())
}
