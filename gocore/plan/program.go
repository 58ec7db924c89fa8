package plan

import (
	"iter"
	"math/bits"
	"unsafe"
)

// Limits that the executors' tables are sized for.
const (
	MaxSeats        = 64
	MaxLanes        = 48
	MaxSteps        = 6
	MaxStepOperands = 2 * MaxSeats
	MaxOperands     = 6 * MaxSeats
	// MaxDirectSeats bounds an operation whose seats read each other's inputs.
	MaxDirectSeats = 8
	// Row is what a warp moves at once. Chunks, and the pieces that an
	// algorithm cuts for itself, are multiples of it.
	Row = 512
)

// Space is a kind of memory that a step can name.
type Space uint8

const (
	// Input is a piece of this seat's input.
	Input Space = iota
	// Output is a piece of this seat's output.
	Output
	// Stage is a cell in a seat's staging memory. Each cell has two halves, which
	// rounds use in turn.
	Stage
	// Inbox is, as a target, a cell of this seat's buffer at another seat; as a
	// source, a cell of that seat's buffer here.
	Inbox
	// Remote is a piece of another seat's input.
	Remote
	// RemoteOutput is a piece of another seat's output.
	RemoteOutput
)

// Operand is a source or a target of a step.
type Operand struct {
	Space Space
	Seat  uint8 // For all but Input and Output.
	Index uint8 // The piece or the cell.
	// Use repeats the step's Lag, plus UseTarget for a target, so that a kernel can
	// locate all of a program's operands at once.
	Use uint8
}

// UseTarget marks a target in Operand.Use.
const UseTarget = 0x80

// Action is what a step does.
type Action uint8

const (
	// Copy takes its operands as (source, target) pairs, and copies them in any order.
	Copy Action = iota
	// Reduce takes one source per seat, in seat order, and then its targets. This
	// seat's source is in its input.
	Reduce
	// Signal tells Peers that this lane has got this far in this iteration. The
	// step's last signal stands for all later iterations.
	Signal
	// Wait blocks until Peers have signalled the previous iteration. The step's
	// last wait is for their last signal, so that none is in flight when the
	// operation ends.
	Wait
	// Spread copies its first operand to all the others.
	Spread
)

// Step is one instruction. In iteration i it works on round i-Lag, provided that
// this is at least 0 and less than the pass's rounds plus Extra.
type Step struct {
	Action Action
	Lag    uint8
	Extra  int8
	Count  uint8 // Operands[First:First+Count] are the step's.
	First  uint16
	Once   uint16 // 1 if the step skips all but its last round. The last lane does such a step for all.
	Peers  uint64 // A bit per seat.
}

// Program is one seat's part in an algorithm. It has no pointers, and the kernel reads it as it is.
type Program struct {
	Offset uint32 // Of this program within Library.Image.
	Bytes  uint16 // Of this struct, up to the last operand in use.
	Length uint8  // Steps in use.
	Early  uint8  // 1 if the first step is a Copy into inboxes, which runs before the peers have arrived.
	Tail   uint8  // Iterations beyond the pass's rounds.
	Cells  uint8  // In a lane's staging, or in an inbox buffer. The same at every seat.
	Slices uint8  // The pieces that one buffer is cut into; 0 if the caller's counts are the pieces.
	Credit uint8  // 1 if the program writes to an inbox.
	// In a direct program, with a bit for each seat: those that read this seat's input, those that
	// write its output, and those whose outputs it writes.
	Readers, Writers, Written uint8
	_                         uint8
	OperandCount              uint16
	_                         [3]uint16
	Steps                     [MaxSteps]Step
	Operands                  [MaxOperands]Operand
}

// Round returns the round that s works on in an iteration, whether it is the
// step's last, and whether the step runs at all.
func (s *Step) Round(iteration, rounds uint32) (round uint32, last, runs bool) {
	r, end := int64(iteration)-int64(s.Lag), int64(rounds)+int64(s.Extra)
	return uint32(r), r == end-1, r >= 0 && r < end && (s.Once == 0 || r == end-1)
}

// Seats yields the step's peers.
func (s *Step) Seats() iter.Seq[int] {
	return func(yield func(int) bool) {
		for left := s.Peers; left != 0 && yield(bits.TrailingZeros64(left)); {
			left &= left - 1
		}
	}
}

// OperandsOf returns the operands of s, which is one of p's steps.
func (p *Program) OperandsOf(s *Step) []Operand {
	return p.Operands[s.First : s.First+uint16(s.Count)]
}

const programHead = uint16(unsafe.Offsetof(Program{}.Operands))

func newProgram(cells, slices int) *Program {
	return &Program{Bytes: programHead, Cells: uint8(cells), Slices: uint8(slices)}
}

func (p *Program) add(s Step, operands []Operand) {
	const each = uint16(unsafe.Sizeof(Operand{}))
	s.First, s.Count = p.OperandCount, uint8(len(operands))
	copy(p.OperandsOf(&s), operands)
	p.OperandCount += uint16(len(operands))
	p.Bytes += each * uint16(len(operands))
	p.Steps[p.Length] = s
	p.Length++
	p.Tail = uint8(max(int(p.Tail), int(s.Lag)+int(s.Extra)))
}

func (p *Program) move(action Action, lag uint8, operands []Operand, isTarget func(i int) bool) {
	for i := range operands {
		if operands[i].Use = lag; isTarget(i) {
			operands[i].Use |= UseTarget
		}
		if operands[i].Space == RemoteOutput {
			p.Written |= 1 << operands[i].Seat
		}
	}
	if len(operands) > 0 {
		p.add(Step{Action: action, Lag: lag}, operands)
	}
}

func (p *Program) copy(lag uint8, pairs []Operand) {
	p.move(Copy, lag, pairs, func(i int) bool { return i%2 == 1 })
}

func (p *Program) reduce(lag uint8, sources []Operand, targets ...Operand) {
	p.move(Reduce, lag, append(sources, targets...), func(i int) bool { return i >= len(sources) })
}

func (p *Program) sync(action Action, lag uint8, extra int8, peers uint64) {
	if peers != 0 {
		p.add(Step{Action: action, Lag: lag, Extra: extra, Peers: peers}, nil)
	}
}

// handBack ends a direct program: a seat says when it has read the last of its senders'
// inputs, and keeps its own until its receivers have.
func (p *Program) handBack(receivers, senders uint64) *Program {
	first := p.Length
	p.Readers = uint8(receivers)
	p.sync(Signal, 0, 0, senders)
	p.sync(Wait, 0, 0, receivers)
	for i := first; i < p.Length; i++ {
		p.Steps[i].Once = 1
	}
	return p
}

// push adds the early step, which copies into the peers' inboxes.
func (p *Program) push(pairs []Operand) {
	p.copy(0, pairs)
	p.Early, p.Credit = p.Length, p.Length
}

func input(piece int) Operand  { return Operand{Space: Input, Index: uint8(piece)} }
func output(piece int) Operand { return Operand{Space: Output, Index: uint8(piece)} }
func stage(seat, cell int) Operand {
	return Operand{Space: Stage, Seat: uint8(seat), Index: uint8(cell)}
}
func remote(seat, piece int) Operand {
	return Operand{Space: Remote, Seat: uint8(seat), Index: uint8(piece)}
}
func inbox(seat, cell int) Operand {
	return Operand{Space: Inbox, Seat: uint8(seat), Index: uint8(cell)}
}
