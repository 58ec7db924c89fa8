package verify

import (
	"fmt"

	"dfccl/gocore/plan"
)

// access is one read or write. The pairs of a Copy step differ only in part, and
// nothing orders them.
type access struct {
	time, round      uint32 // A time of 0 is before the operation.
	seat, step, part uint8
}

func (a access) position() position { return position{int(a.seat), int(a.step), int(a.round)} }

func (s *seat) access(part int) access {
	return access{s.clock[s.seat], uint32(s.round), uint8(s.seat), uint8(s.step), uint8(part)}
}

func (s *seat) follows(earlier, now access) bool {
	if earlier.seat == now.seat && earlier.time == now.time {
		return earlier.part == now.part
	}
	return earlier.time <= s.clock[earlier.seat]
}

type location struct {
	value   value
	written access
	reads   []access  // Since it was written.
	room    [1]access // Most locations have one reader.
}

// buffer is a seat's input or output. In place, the two share locations.
type buffer struct {
	bytes     uint64
	pieces    int
	locations []location // By [piece][round].
}

func (s *seat) layOut(op *Operation, inPlace bool) {
	in, out := &s.buffers[plan.Input], &s.buffers[plan.Output]
	in.bytes = op.inputBytes(s.seat)
	for _, run := range s.result {
		out.bytes += run.bytes
	}
	rounds := int(s.pass.Rounds)
	for _, b := range []*buffer{in, out} {
		if s.plan.Extents != nil {
			b.pieces = len(op.Plans)
		} else if s.pass.Piece > 0 {
			b.pieces = int(min((b.bytes+s.pass.Piece-1)/s.pass.Piece, 256)) // An operand can name no more.
		}
		b.locations = make([]location, b.pieces*rounds)
	}
	if inPlace && in.pieces > 0 && out.pieces > 0 {
		small, large, own := in, out, 0
		if in.bytes > out.bytes {
			small, large = out, in
		}
		if small.bytes < large.bytes {
			own = s.seat // checkForm has seen to it that the pieces are the caller's.
		}
		small.locations = large.locations[own*rounds:]
	}
	for piece := range in.pieces {
		for round := range rounds {
			offset, bytes := s.span(plan.Operand{Space: plan.Input, Index: uint8(piece)}, round)
			in.locations[piece*rounds+round].value = value{s.seat, offset, bytes}
		}
	}
}

func (s *seat) span(o plan.Operand, round int) (offset, bytes uint64) {
	return s.plan.Span(&s.pass, o, uint64(round)*uint64(s.pass.Chunk))
}

// width returns how many bytes a step can move: an executor stops at the shortest operand.
func (s *seat) width(operands []plan.Operand) uint64 {
	width := uint64(s.pass.Chunk)
	for _, o := range operands {
		if isBuffer(o) {
			_, bytes := s.span(o, s.round)
			width = min(width, bytes)
		}
	}
	return width
}

func (m *model) locate(s *seat, o plan.Operand, target bool) (*location, *Flaw) {
	switch o.Space {
	case plan.Stage:
		s.inTurn = s.access(0)
		return &m.shared[(int(o.Seat)*m.cells+int(o.Index))*2+s.round%2], nil
	case plan.Inbox:
		if target {
			return m.inbox(s.seat, int(o.Seat), o.Index), nil
		}
		return m.inbox(int(o.Seat), s.seat, o.Index), nil
	}
	b, rounds := &s.buffers[plan.Input], int(s.pass.Rounds)
	if o.Space >= plan.Remote {
		b, s.lastUse[o.Seat] = &m.seats[o.Seat].buffers[o.Space-plan.Remote], s.access(0)
	} else if o.Space == plan.Output {
		b = &s.buffers[plan.Output]
	}
	if offset, bytes := s.span(o, s.round); offset+bytes > b.bytes || int(o.Index) >= b.pieces || s.round >= rounds {
		return nil, s.flaw("goes out of bounds in %s", describe(o))
	}
	return &b.locations[int(o.Index)*rounds+s.round], nil
}

func (m *model) inbox(from, to int, cell uint8) *location {
	return &m.shared[(to*len(m.seats)+from)*m.cells+int(cell)]
}

// missingPacket holds a whole step back for any of its packets, as the slowest executor may.
func (m *model) missingPacket(s *seat, step *plan.Step) (sender int, missing bool) {
	operands := s.pass.Program.OperandsOf(step)
	if step.Action == plan.Reduce && s.width(operands) == 0 {
		return 0, false
	}
	for i, o := range operands {
		switch {
		case o.Space != plan.Inbox, step.Action == plan.Reduce && i >= len(m.seats):
		case step.Action == plan.Copy && (i%2 == 1 || s.width(operands[i:i+2]) == 0):
		case m.inbox(int(o.Seat), s.seat, o.Index).written.time == 0:
			return int(o.Seat), true
		}
	}
	return 0, false
}

func (m *model) read(s *seat, o plan.Operand, now access, width uint64) (value, *Flaw) {
	l, flaw := m.locate(s, o, false)
	switch {
	case flaw != nil:
		return value{}, flaw
	case l.value.bytes == 0:
		return value{}, s.flaw("reads %s, which may not have been written", describe(o))
	// The header or the packets' own flags publish an inbox, and order nothing else.
	case o.Space != plan.Inbox && !s.follows(l.written, now):
		return value{}, s.flaw("reads %s in a race with the write of %s", describe(o), l.written.position())
	case o.Space == plan.Inbox && m.op.Packets && l.value.bytes != width:
		return value{}, s.flaw("reads %d bytes of %s, which holds %d", width, describe(o), l.value.bytes)
	}
	if l.reads == nil {
		l.reads = l.room[:0]
	}
	l.reads = append(l.reads, now)
	return value{l.value.origin, l.value.offset, min(l.value.bytes, width)}, nil
}

func (m *model) write(s *seat, o plan.Operand, now access, v value) *Flaw {
	l, flaw := m.locate(s, o, true)
	switch {
	case flaw != nil:
		return flaw
	case o.Space == plan.Inbox && l.written.time != 0:
		return s.flaw("writes %s a second time", describe(o))
	case !s.follows(l.written, now):
		return s.flaw("writes %s in a race with the write of %s", describe(o), l.written.position())
	}
	for _, read := range l.reads {
		if !s.follows(read, now) {
			return s.flaw("writes %s in a race with the read of %s", describe(o), read.position())
		}
	}
	l.value, l.written, l.reads = v, now, l.reads[:0]
	return nil
}

func isBuffer(o plan.Operand) bool { return o.Space != plan.Stage && o.Space != plan.Inbox }

// same reports whether a copy would be onto itself, which executors skip.
func (m *model) same(s *seat, source, target plan.Operand) bool {
	if !isBuffer(source) || !isBuffer(target) {
		source.Use = target.Use
		return source == target && source.Space == plan.Stage
	}
	from, _ := m.locate(s, source, false)
	to, _ := m.locate(s, target, true)
	return from != nil && from == to
}

func (m *model) copy(s *seat, pairs []plan.Operand) *Flaw {
	for i := 0; i < len(pairs); i += 2 {
		width := s.width(pairs[i : i+2])
		if width == 0 || m.same(s, pairs[i], pairs[i+1]) {
			continue
		}
		now := s.access(i / 2)
		v, flaw := m.read(s, pairs[i], now, width)
		if flaw == nil {
			flaw = m.write(s, pairs[i+1], now, v)
		}
		if flaw != nil {
			return flaw
		}
	}
	return nil
}

func (m *model) spread(s *seat, operands []plan.Operand) *Flaw {
	var pairs []plan.Operand
	for _, target := range operands[1:] {
		pairs = append(pairs, operands[0], target)
	}
	return m.copy(s, pairs)
}

func (m *model) reduce(s *seat, operands []plan.Operand) *Flaw {
	width, now := s.width(operands), s.access(0)
	if width == 0 {
		return nil
	}
	offset, _ := s.span(operands[s.seat], s.round)
	for origin, o := range operands[:len(m.seats)] {
		v, flaw := m.read(s, o, now, width)
		if flaw != nil {
			return flaw
		}
		if want := (value{origin, offset, width}); v != want {
			return s.flaw("reduces %s as source %d, in place of %s", v, origin, want)
		}
	}
	for _, o := range operands[len(m.seats):] {
		if flaw := m.write(s, o, now, value{everybody, offset, width}); flaw != nil {
			return flaw
		}
	}
	return nil
}

func describe(o plan.Operand) string {
	switch o.Space {
	case plan.Input:
		return fmt.Sprintf("piece %d of the input", o.Index)
	case plan.Output:
		return fmt.Sprintf("piece %d of the output", o.Index)
	case plan.Remote:
		return fmt.Sprintf("piece %d of seat %d's input", o.Index, o.Seat)
	case plan.RemoteOutput:
		return fmt.Sprintf("piece %d of seat %d's output", o.Index, o.Seat)
	case plan.Stage:
		return fmt.Sprintf("cell %d of seat %d's staging", o.Index, o.Seat)
	default:
		return fmt.Sprintf("cell %d of the inbox shared with seat %d", o.Index, o.Seat)
	}
}

func (v value) String() string {
	switch {
	case v.bytes == 0:
		return "nothing"
	case v.origin == everybody:
		return fmt.Sprintf("bytes %d to %d of the reduction", v.offset, v.offset+v.bytes)
	default:
		return fmt.Sprintf("bytes %d to %d of seat %d's input", v.offset, v.offset+v.bytes, v.origin)
	}
}
