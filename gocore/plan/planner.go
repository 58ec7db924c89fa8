package plan

import (
	"math"
	"slices"
)

// MaxRounds bounds a pass, so that an iteration fits in a signal.
const MaxRounds = 1<<24 - 8

// Room is the memory that one class of operations has at each seat.
type Room struct {
	Inbox uint64 // Bytes in one credit's buffer.
	Stage uint64
}

// Machine is what a planner knows about an executor. Every rank must use the same.
type Machine struct {
	Collective, Pair Room
	// Purses is how many sets of credits collectives have beyond one.
	Purses int
	// Tiny collectives have TinyPurses sets of their own, if any. They stage with the rest.
	Tiny       Room
	TinyPurses int
	Lanes      int
	// Packets is set if inboxes hold self-flagging packets, which take twice the room.
	Packets bool
	// Sweep is the most that a lane should move in one step, or stage in one round. It keeps
	// staging in the cache.
	Sweep uint64
	// DirectChunk is the most that a lane of a direct pass stages in one round.
	DirectChunk uint64
	Costs       Costs
	// Direct is set if seats may be able to read each other's inputs.
	Direct bool
	// Pushes is set if they may write each other's outputs as well.
	Pushes bool

	// Caches is set if the seats are processors, whose caches pass lines to each other.
	Caches bool
}

// Extent is a piece of a buffer whose pieces differ in size.
type Extent struct{ Offset, Bytes uint64 }

// Request is an operation, as far as planning goes.
type Request struct {
	Kind  Kind
	Root  int
	Bytes uint64 // The operation's count in bytes.
	// Extents, for AllToAllV, holds the input's pieces and then the output's.
	Extents []Extent
}

// Pass is a program fitted to a size. Piece i is the bytes from i*Piece up to the
// next piece or Total. In round r, lane l has chunk r*lanes+l of each piece.
type Pass struct {
	Program      *Program // Nil if there is no such pass.
	Piece, Total uint64
	Chunk        uint32
	Rounds       uint32
	Lanes        int
}

// Plan is one seat's work in one operation.
type Plan struct {
	Eager, Staged, Direct Pass
	Tiny                  bool   // The eager pass uses the tiny credits.
	Volume                uint64 // About how many bytes the busiest seat sends.
	Extents               []Extent
	// Apart is set if a seat that works in place must not offer the direct pass.
	Apart bool
}

// Plan fits the library's programs to a request. Seats that agree on the request
// get plans that fit together. ok is false if the request needs more than MaxRounds.
func (l *Library) Plan(m *Machine, r Request, p *Plan) (ok bool) {
	*p = Plan{Extents: r.Extents}
	if r.Kind == AllToAllV {
		r.Bytes = max(1, slices.MaxFunc(r.Extents, func(a, b Extent) int { return int(a.Bytes - b.Bytes) }).Bytes)
	}
	if r.Bytes == 0 && r.Kind.Paired() {
		// An empty send takes a credit like any other, so that it too is buffered.
		r.Bytes = 1
		ok = l.Plan(m, r, p)
		p.Eager.Total, p.Staged.Total = 0, 0
		return ok
	}
	if r.Bytes == 0 || r.Kind == Barrier {
		p.Eager = Pass{Program: l.nothing, Rounds: 1, Lanes: 1}
		return true
	}
	room, peers := m.Collective, uint64(max(1, l.size-1))
	if r.Kind.Paired() {
		room, peers = m.Pair, 1
	}
	c := l.choices[r.Kind][r.Root]
	p.Staged.cut(c.staged, r.Bytes)
	p.Volume = p.Staged.Piece * peers

	lanes := m.lanes(p.Staged.Piece, peers)
	if p.Eager = l.quickestEager(m, &r, room, peers, p.Volume); p.Eager.Program != nil {
		lanes = m.lanes(p.Eager.Piece, peers)
	}
	if r.Kind == AllToAllV {
		lanes = m.Lanes // No seat knows the others' sizes.
	}

	if p.Eager.Program != nil {
		p.Eager.deal(lanes, math.MaxUint32)
		p.Tiny = m.TinyPurses > 0 && !r.Kind.Paired() && r.Kind != AllToAllV && p.Eager.fits(m, m.Tiny)
	} else if c.pushing != nil && m.Direct && m.Pushes {
		p.Direct.cut(c.pushing, r.Bytes).deal(lanes, 2*m.Sweep)
	} else if c.direct != nil && m.Direct {
		chunk := m.Sweep * directSweeps / peers
		if p.Direct.cut(c.direct, r.Bytes); c.direct.Slices > 0 {
			chunk = min(room.Stage/uint64(2*lanes), m.DirectChunk)
		}
		p.Direct.deal(lanes, chunk)
	}
	if r.Kind.Paired() {
		lanes = min(lanes, max(1, m.Lanes/2)) // A rank often sends and receives at once.
	}
	cells := uint64(c.staged.Cells)
	chunk := min(room.Stage/(uint64(lanes)*2*cells), m.Sweep/max(cells, peers))
	p.Staged.deal(lanes, chunk)
	if r.Kind == AllToAllV {
		p.Staged.Chunk = uint32(wholeRows(chunk)) // The seats must agree on it.
	}
	if m.Caches && r.Kind == AllReduce {
		l.fitToCaches(m, r.Bytes, p)
	}
	return max(p.Staged.Rounds, p.Direct.Rounds) <= MaxRounds
}

// PlanCopy returns the plan of one seat that copies a few megabytes at most from its input to its output.
func (l *Library) PlanCopy(m *Machine, bytes uint64) (p Plan) {
	// These keep enough loads in flight for the link between a GPU and its host.
	const mostLanes, perLane = 8, 32 << 10
	p.Eager.cut(l.copy, bytes).deal(int(min(divUp(bytes, perLane), mostLanes, uint64(m.Lanes))), math.MaxUint32)
	return p
}

// Ferry holds an input, the place of its copy, an output, and the place that it is copied from.
type Ferry [4]Extent

// PlanFerry returns the plan of a seat that makes the first copy before it meets another, and the
// second after. The buffers have at most so many bytes.
func (l *Library) PlanFerry(f *Ferry, bytes uint64) (p Plan) {
	p.Extents = f[:]
	p.Eager.cut(l.ferry, bytes).deal(1, math.MaxUint32)
	return p
}

// directSweeps is how many sweeps a lane that stages nothing reads before a more urgent
// operation gets its chance.
const directSweeps = 16

// deal shares a piece among lanes, in the fewest rounds of equal chunks of at most a given size.
func (p *Pass) deal(lanes int, most uint64) {
	rounds := divUp(p.Piece, uint64(lanes)*wholeRows(most))
	p.Lanes, p.Rounds = lanes, uint32(min(rounds, math.MaxUint32))
	p.Chunk = uint32(roundUp(divUp(p.Piece, uint64(lanes)*rounds), Row))
}

func wholeRows(bytes uint64) uint64 { return max(Row, bytes/Row*Row) }

// lanes returns how many lanes should share the sending of one piece to each
// peer. A second lane costs about as much as moving a few rows per warp.
func (m *Machine) lanes(piece, peers uint64) int {
	const perReduce, perCopy = 16 * Row, 32 * Row
	lanes := divUp(piece, perReduce)
	if piece*peers > 2*perCopy {
		lanes = max(lanes, divUp(piece*peers, perCopy))
	}
	return int(min(lanes, divUp(piece, Row), uint64(m.Lanes)))
}

func (p *Pass) cut(program *Program, bytes uint64) *Pass {
	*p = Pass{Program: program, Piece: bytes, Total: math.MaxInt64}
	if program.Slices > 0 {
		p.Piece, p.Total = roundUp(divUp(bytes, uint64(program.Slices)), Row), bytes
	}
	return p
}

func (p *Pass) fits(m *Machine, room Room) bool {
	need := roundUp(p.Piece, Row) * uint64(p.Program.Cells)
	if m.Packets {
		need *= 2
	}
	return need <= room.Inbox
}

// Span returns where, in an input or the output, the part of operand o lies
// that starts at byte at of its piece and fits in a chunk.
func (p *Plan) Span(pass *Pass, o Operand, at uint64) (offset, bytes uint64) {
	piece := Extent{uint64(o.Index) * pass.Piece, pass.Piece}
	if p.Extents != nil {
		piece = p.Extents[int(o.Space)*len(p.Extents)/2+int(o.Index)]
	}
	start, end := piece.Offset+at, min(piece.Offset+piece.Bytes, pass.Total)
	if start >= end {
		return 0, 0
	}
	return start, min(end-start, uint64(pass.Chunk))
}

func divUp(a, b uint64) uint64   { return (a + b - 1) / b }
func roundUp(a, b uint64) uint64 { return divUp(a, b) * b }
