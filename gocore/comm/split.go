package comm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"unsafe"

	"dfccl/gocore/call"
	"dfccl/gocore/elem"
	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
	"dfccl/gocore/waits"
)

// splitKey cannot be a user's, whose keys are C strings.
const splitKey = "split\x00"

type wish struct{ color, order, rank, nonce int64 }

// split is one rank's part in one Split.
type split struct {
	parent *Comm
	number int32
	wishes []wish
	op     [1]Op // Gathers the wishes.
}

func (c *Comm) newSplit(color, order int32) *split {
	s := &split{parent: c, number: c.splits.Add(1), wishes: make([]wish, c.place.Size)}
	mine := &s.wishes[c.place.Rank]
	*mine = wish{int64(color), int64(order), int64(c.place.Rank), int64(newID())}
	s.op[0].Comm = c
	s.op[0].Task.Call = call.Call{
		Kind: plan.AllGather, Type: elem.Uint8, Count: uint64(unsafe.Sizeof(*mine)), Memory: call.Host,
		Key: splitKey, Input: unsafe.Pointer(mine), Output: unsafe.Pointer(&s.wishes[0]),
	}
	return s
}

// Split is collective. The ranks of one color form a communicator, ordered by order
// and then by rank. A negative color gets nil.
func (c *Comm) Split(color, order int32) (*Comm, error) {
	s := c.newSplit(color, order)
	if err := Run(s.op[:]); err != nil || color < 0 {
		return nil, err
	}
	return s.founder().found(context.Background(), c.interrupt)
}

// BeginSplit is Split that waits for no other rank. Whatever the color, Check tells when it is over.
func (c *Comm) BeginSplit(color, order int32) (*Opening, error) {
	s := c.newSplit(color, order)
	s.op[0].Async = true
	if err := Run(s.op[:]); err != nil {
		return nil, err
	}
	gathered := make(chan error, 1)
	s.op[0].Work.Notify(func(err error) { gathered <- err })
	child := c.begun.adopt(begin(c.interrupt, func(ctx context.Context) (*Comm, error) {
		select {
		case err := <-gathered:
			if err != nil || color < 0 {
				return nil, c.tell(err)
			}
			return s.founder().found(ctx, nil)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}))
	if color < 0 {
		return nil, nil
	}
	return child, nil
}

// founder needs every rank's wish.
func (s *split) founder() *founder {
	c := s.parent
	color := s.wishes[c.place.Rank].color
	wishes := slices.DeleteFunc(s.wishes, func(w wish) bool { return w.color != color })
	slices.SortStableFunc(wishes, func(a, b wish) int { return cmp.Compare(a.order, b.order) })
	members := make([]int, len(wishes))
	for rank, w := range wishes {
		members[rank] = int(w.rank)
	}
	return c.offspring(members, waits.ID(wishes[0].nonce), fmt.Sprintf("%.200s/%d.%d", c.table.Name(), s.number, color))
}

// offspring returns the founder of a communicator of some ranks, this one among them. They all pass
// the same group, which no other communicator has.
func (c *Comm) offspring(members []int, group waits.ID, name string) *founder {
	child := c.founder
	child.name, child.place.Size, child.place.Rank = name, len(members), slices.Index(members, c.place.Rank)
	child.place.Address.Name = fmt.Sprintf("child %x", group)
	child.absence = func() error { return c.absence(members) }
	if r := c.roster; r != nil {
		cards := make([]card, len(members))
		for rank, member := range members {
			cards[rank] = r.cards[member]
		}
		child.seat(group, cards, r.gateway)
	}
	return &child
}

// absence names one of some ranks that has gone from this host. One on another host may have its child already.
func (c *Comm) absence(members []int) error {
	c.process.mu.Lock()
	defer c.process.mu.Unlock()
	for _, rank := range members {
		if _, here := c.seatOf(rank); here && c.fate(rank) != "" {
			return fault.New(fault.Peer, "%s %s before it joined the new group", c.table.Call(rank), c.fate(rank))
		}
	}
	return nil
}
