package match

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math/bits"
	"sync/atomic"

	"unsafe"

	"dfccl/gocore/arena"
	"dfccl/gocore/call"
	"dfccl/gocore/elem"
	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
	"dfccl/gocore/shm"
)

// name identifies an operation among those that still lack a seat. Operations of
// one name match oldest first.
type name [2]uint64

// These bits of name[0] keep the kinds of name apart.
const (
	nameKeyed  = 1 << 63
	nameSecond = 1 << 62 // The second slot of a captured operation.
	namePaired = 1 << 32
	nameDevice = 1 << 33
	nameAlone  = 1 << 34
)

// entry is a slot, and also the hash bucket of the same index. An operation
// prefers the slot of its own bucket, so a join usually touches one entry.
type entry struct {
	lock  atomic.Uint32 // The bucket's: 1 + its holder's rank. It covers first, and the rest of each entry on its chain.
	first uint16        // Links are a slot plus one.
	next  uint16
	// claim is the tag above one bit, which is set until every seat has joined.
	claim     atomic.Uint64
	name      name
	joined    atomic.Uint64 // A bit per seat.
	signature call.Signature
	seats     atomic.Uint32
	opener    uint32 // The rank whose signature this is.
	// balance cancels to zero if each pair agrees on its counts in an uneven all-to-all.
	balance uint64
	named   atomic.Uint64 // The tag, once the rest describes its operation.
	last    uint16        // The bucket's: the end of its chain, or 0 if that is not known.
	_       [46]byte
}

// Slot is where an operation lives in the table and in the arenas.
type Slot struct {
	Index uint32
	// Second is another slot if the operation is captured, and Index otherwise.
	Second uint32
	// Tag is greater than that of any earlier operation in either.
	Tag uint64
}

// ErrNotFound means that a call with MustFind found nobody waiting for it.
var ErrNotFound = errors.New("no peer has submitted the operation")

// Join finds or makes the slot of c, and never waits for a peer to submit. A
// Limit error or ErrNotFound leaves the table as it was; any other is the communicator's failure.
func (t *Table) Join(c *call.Call, route *arena.Route) (Slot, error) {
	var n name
	switch {
	case route.Paired != 0 && route.Seats == 1:
		n = name{nameAlone, uint64(t.Rank)}
	case c.IsPart():
		n = name{Mix(c.Part[0]+uint64(route.Ranks[0])<<8+uint64(route.Ranks[1]))>>2 | nameKeyed, c.Part[1]}
	case c.Kind.Paired():
		n = pairName(route.Ranks[0], route.Ranks[1], c.Tag)
	case c.Key != "":
		sum := sha256.Sum256(unsafe.Slice(unsafe.StringData(c.Key), len(c.Key)))
		n = name{binary.LittleEndian.Uint64(sum[:])>>2 | nameKeyed, binary.LittleEndian.Uint64(sum[8:])}
	}
	// As with NCCL beside gloo, an in-order communicator numbers each memory's collectives
	// apart, so that one thread can use the host's while another uses the GPU's.
	ordered, next := n[0] == 0, &t.next[0]
	if ordered && c.InOrder && c.Memory == call.Device {
		n[0], next = nameDevice, &t.next[1]
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if ordered {
		c.Number, n[1] = *next, *next
	}
	slot, err := t.join(n, c, route)
	if err != nil {
		return slot, err
	}
	if ordered {
		*next++
	}
	if c.Captured {
		n[0] |= nameSecond
		second, err := t.join(n, c, route)
		if err != nil {
			return slot, t.Fail(fault.New(fault.System, "%s: %v", t.Who(t.Rank), err))
		}
		slot.Second, slot.Tag = second.Index, max(slot.Tag, second.Tag)
	}
	return slot, nil
}

func (t *Table) join(n name, c *call.Call, route *arena.Route) (Slot, error) {
	home := n.home()
	bucket := &t.slots[home]
	if !t.tryLock(bucket) {
		if err := t.contend(bucket); err != nil {
			return Slot{}, err
		}
	}
	defer shm.Publish32(&bucket.lock, 0)

	me := uint64(1) << route.Seat
	link := t.find(bucket, n, me)
	if *link == 0 && c.MustFind && route.Seats > 1 {
		return Slot{}, ErrNotFound
	}
	if *link == 0 {
		index, ok := t.claim(home)
		if !ok {
			return Slot{}, TooMany(c)
		}
		e := &t.slots[index]
		e.name, e.next, e.signature, e.opener, e.balance = n, 0, c.Signature, uint32(t.Rank), 0
		shm.Publish(&e.joined, 0)
		shm.Publish32(&e.seats, uint32(route.Seats))
		shm.Publish(&e.named, e.claim.Load()>>1)
		*link = uint16(index + 1)
		bucket.last = *link
	}

	index := uint32(*link - 1)
	e := &t.slots[index]
	theirs := e.signature
	if theirs.Kind.Paired() {
		theirs.Kind = c.Kind
	}
	if theirs != c.Signature {
		return Slot{}, t.Fail(fault.New(fault.Mismatch, "ranks disagree on %s: %s passed %s, but %s passed %s",
			c.Name(t.Rank), t.Who(int(e.opener)), e.signature, t.Who(t.Rank), c.Signature))
	}
	claim, joined := e.claim.Load(), e.joined.Load()|me
	slot := Slot{Index: index, Second: index, Tag: claim >> 1}
	if c.Kind == plan.AllToAllV && route.Seats > 1 {
		e.balance += balance(c, t.Rank)
		t.keepSplits(c, slot)
	}
	if c.Reduction == elem.PremulSum {
		t.Place(index, int(route.Seat)).Scale = c.Scale
	}
	shm.Publish(&e.joined, joined)
	if bits.OnesCount64(joined) == int(route.Seats) {
		if c.Kind == plan.AllToAllV && e.balance != 0 {
			return Slot{}, t.Fail(t.splitsDiffer(c, slot))
		}
		if *link = e.next; e.next == 0 {
			bucket.last = 0
		}
		shm.Publish(&e.claim, claim&^1)
	}
	return slot, nil
}

// TooMany refuses a call for want of a slot.
func TooMany(c *call.Call) error {
	return c.Refuse(fault.Limit, "the communicator already has %d operations in flight, which is the limit", arena.Slots)
}

// home keeps numbered collectives to a few slots, whose memory then stays in the cache, and far
// enough apart that the places and rows of two that follow each other share no cache line.
func (n name) home() uint32 {
	const homes, apart = 128, 8
	if n[0]&^(nameDevice|nameSecond) == 0 {
		n[1] = n[1] % homes * apart
	}
	return uint32((Mix(n[0]) + n[1]) % arena.Slots)
}

func pairName(from, to uint8, tag int64) name {
	return name{namePaired | uint64(from)<<8 | uint64(to), uint64(tag)}
}

// find returns the link to the oldest operation of a name that lacks a seat, or else the chain's end.
func (t *Table) find(bucket *entry, n name, seat uint64) *uint16 {
	// A seat joins those of one name in order, so a rank that runs far ahead need not walk the chain.
	if bucket.last != 0 {
		if e := &t.slots[bucket.last-1]; e.name == n && e.joined.Load()&seat != 0 {
			return &e.next
		}
	}
	link := &bucket.first
	for *link != 0 {
		e := &t.slots[*link-1]
		if e.name == n && e.joined.Load()&seat == 0 {
			break
		}
		link = &e.next
	}
	return link
}

// MayHaveSent reports whether a rank's send awaits this rank's receive, or that cannot be told at once.
func (t *Table) MayHaveSent(rank int, tag int64) bool {
	n := pairName(uint8(rank), uint8(t.Rank), tag)
	bucket := &t.slots[n.home()]
	if !t.tryLock(bucket) {
		return true
	}
	defer shm.Publish32(&bucket.lock, 0)
	return *t.find(bucket, n, 1<<plan.Receiver) != 0
}

// claim takes a free slot, home if it can.
func (t *Table) claim(home uint32) (uint32, bool) {
	if t.tryClaim(home) {
		return home, true
	}
	for range arena.Slots {
		// An odd stride visits every slot, and keeps off the homes that come next.
		t.rover = (t.rover + 7919) % arena.Slots
		if t.tryClaim(t.rover) {
			return t.rover, true
		}
	}
	return 0, false
}

// tryClaim takes a slot if all its seats are done with it. Nobody frees a slot,
// so one that a kernel finishes with needs no help from that rank's host.
func (t *Table) tryClaim(index uint32) bool {
	e := &t.slots[index]
	claim := e.claim.Load()
	if claim&1 != 0 {
		return false
	}
	latest := claim >> 1
	for seat := range int(e.seats.Load()) {
		tag, phase := t.Place(index, seat).Load()
		if tag < claim>>1 || phase != Done {
			return false
		}
		latest = max(latest, tag)
	}
	return e.claim.CompareAndSwap(claim, (latest+1)<<1|1)
}

// Submitted reports whether a seat has joined an operation that this rank has not finished.
func (t *Table) Submitted(slot Slot, seat int) bool {
	return t.slots[slot.Index].joined.Load()>>seat&1 != 0
}

// Retire gives up the slots of a captured operation that will not be replayed again.
func (t *Table) Retire(slot Slot, seat int) {
	tag, _ := t.Place(slot.Index, seat).Load()
	state := State(max(tag, slot.Tag), Done)
	t.Place(slot.Second, seat).State.Store(state)
	t.Place(slot.Index, seat).State.Store(state)
}

// Mix is a bijection that spreads each bit of x over the result, and keeps 0.
func Mix(x uint64) uint64 {
	for range 3 {
		x = (x ^ x>>31) * 0x9e3779b97f4a7c15
	}
	return x ^ x>>31
}
