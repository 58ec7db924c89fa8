package arena

import "dfccl/gocore/plan"

const (
	// Slots bounds the operations in flight in one communicator.
	Slots = 1 << 14
	// Credits is the size of a purse: the credits among which one collective looks for a free one.
	Credits = 4
	// PairCredits is how many small sends can be buffered from one rank to another.
	PairCredits = 16
	// MaxAcks bounds a purse times the seats.
	MaxAcks = Credits * plan.MaxSeats

	line = 128
)

// Route is where one seat of an operation finds everything. Its offsets are the
// same in every seat's arena.
type Route struct {
	Inbox   uint32 // [seat][credit] buffers.
	Buffer  uint32 // Bytes in each.
	Acks    uint32 // [credit][seat] uint32: the last use that the seat has finished with.
	Stage   uint32 // [lane][cell][half] chunks.
	Signals uint32 // [lane][seat] words.
	Freed   uint32 // [seat] words, at the leader: the last turn that the seat has finished.
	Uses    uint32 // [credit] uint32 in Counters.
	Turn    uint32 // A word in Counters: the last turn granted.
	Seat    uint8
	Seats   uint8
	// Leader grants turns. It and the seats after it hold staging during one.
	Leader  uint8
	Credits uint8 // A multiple of Purse.
	Purse   uint8
	Paired  uint8
	Ranks   [2]uint8 // Of the two seats, if Paired.
}

// Rank returns who sits in a seat.
func (r *Route) Rank(seat int) int {
	if r.Paired != 0 {
		return int(r.Ranks[seat])
	}
	return seat
}

// Layout is the arena of one rank of one communicator, for one executor.
type Layout struct {
	Machine plan.Machine
	Bytes   uint64
	// Counters is the size of the rank's private memory for the words that it
	// changes atomically.
	Counters uint64
	// Probe is the offset of one word per rank, for start-up to test the paths with.
	Probe uint32
	// Writers is the offset of a count, which only the owner changes, of its lanes that may be
	// storing to peers' outputs.
	Writers uint32
	// Spoiled and Latest are offsets in Counters, of the words that abi.Op describes.
	Spoiled, Latest uint32

	rowBytes                uint32
	collective, tiny, alone Route
	sends, recvs            []Route
}

// New lays out an arena. Rooms are rounded to whole rows, and grown to the least that plans need.
func New(m plan.Machine, rank, size int) *Layout {
	words := max(size, 2) + GrantWords
	if m.Direct {
		perSeat := 2
		if m.Pushes {
			perSeat++
		}
		words = max(words, perSeat*min(max(size, 2), plan.MaxDirectSeats)+GrantWords)
	}
	l := &Layout{rowBytes: uint32(align(uint64(words)*8, 16))}
	n, lanes := uint64(size), uint64(m.Lanes)
	m.Collective.Inbox = align(m.Collective.Inbox, 4*plan.Row)
	m.Collective.Stage = max(m.Collective.Stage, lanes*n*2*plan.Row)
	m.Pair.Stage = max(m.Pair.Stage, lanes*2*plan.Row)
	l.Machine = m

	take := func(from *uint64, bytes uint64) uint32 {
		at := *from
		*from += align(bytes, line)
		return uint32(at)
	}
	shared := func(bytes uint64) uint32 { return take(&l.Bytes, bytes) }
	private := func(bytes uint64) uint32 { return take(&l.Counters, bytes) }

	shared(Slots * uint64(l.rowBytes))
	l.Probe, l.Writers, l.Spoiled, l.Latest = shared(n*8), shared(4), private(4), private(8)
	l.collective = Route{
		Seat: uint8(rank), Seats: uint8(size), Purse: Credits,
		Signals: shared(lanes * n * 8), Freed: shared(n * 8), Stage: shared(m.Collective.Stage), Turn: private(8),
	}
	withCredits := func(r Route, purses int, buffer uint64) Route {
		credits := uint64(purses * Credits)
		r.Credits, r.Buffer = uint8(credits), uint32(buffer)
		r.Acks, r.Inbox, r.Uses = shared(credits*n*4), shared(n*credits*buffer), private(credits*4)
		return r
	}
	l.collective = withCredits(l.collective, 1+m.Purses, m.Collective.Inbox)
	l.tiny = withCredits(l.collective, m.TinyPurses, m.Tiny.Inbox)

	// A rank stages one receive at a time, whoever sends it. Inboxes go by the
	// sender, and the words that come back to a sender go by the receiver.
	pair := Route{
		Seats: 2, Leader: plan.Receiver, Paired: 1, Credits: PairCredits, Purse: PairCredits, Buffer: uint32(m.Pair.Inbox),
		Freed: shared(2 * 8), Stage: shared(m.Pair.Stage), Turn: private(8),
	}
	by := make([]Route, size)
	for i := range by {
		by[i] = Route{
			Inbox: shared(PairCredits * m.Pair.Inbox), Acks: shared(PairCredits * 2 * 4),
			Signals: shared(lanes * 2 * 8), Uses: private(PairCredits * 4),
		}
	}
	route := func(seat uint8, from, to int) Route {
		r := pair
		r.Seat, r.Ranks = seat, [2]uint8{uint8(from), uint8(to)}
		r.Inbox, r.Acks, r.Signals, r.Uses = by[from].Inbox, by[to].Acks, by[to].Signals, by[to].Uses
		return r
	}
	for peer := range size {
		l.sends = append(l.sends, route(plan.Sender, rank, peer))
		l.recvs = append(l.recvs, route(plan.Receiver, peer, rank))
	}
	l.alone = Route{Seats: 1, Leader: 1, Paired: 1, Ranks: [2]uint8{uint8(rank), uint8(rank)}, Freed: pair.Freed}
	l.Bytes = align(l.Bytes, 1<<16)
	return l
}

// Route returns this rank's route for an operation. peer matters only to a send or a receive.
func (l *Layout) Route(kind plan.Kind, peer int) *Route {
	switch kind {
	case plan.Send:
		return &l.sends[peer]
	case plan.Recv:
		return &l.recvs[peer]
	default:
		return &l.collective
	}
}

// Tiny returns the route of a collective whose plan is Tiny.
func (l *Layout) Tiny() *Route { return &l.tiny }

// Alone returns the route of an operation that has no other seat, no credit and no turn.
func (l *Layout) Alone() *Route { return &l.alone }

// Row returns the offset of a slot's row.
func (l *Layout) Row(slot uint32) uint32 { return slot * l.rowBytes }

func align(bytes, to uint64) uint64 { return (bytes + to - 1) / to * to }
