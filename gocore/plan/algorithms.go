package plan

// author writes the programs of one seat.
type author struct {
	kind              Kind
	seat, seats, root int
}

func (a author) others() uint64 { return (^uint64(0) >> (64 - a.seats)) &^ (1 << a.seat) }

// pairs collects a Copy step's operands, one pair for each other seat. Seats
// start with their next neighbour, so that they do not all load one link at once.
func (a author) pairs(pair func(peer int) (from, to Operand)) (operands []Operand) {
	for i := 1; i < a.seats; i++ {
		from, to := pair((a.seat + i) % a.seats)
		operands = append(operands, from, to)
	}
	return operands
}

// sources lists a Reduce step's sources. Their order fixes the result's bits.
func (a author) sources(own Operand, from func(peer int) Operand) (operands []Operand) {
	for seat := range a.seats {
		operands = append(operands, from(seat))
	}
	operands[a.seat] = own
	return operands
}

// transfers returns this seat's copies into and out of the memory that via
// names, and the seats at their other ends.
func (a author) transfers(via func(from, to int) Operand) (out, in []Operand, receivers, senders uint64) {
	for i := range a.seats {
		peer := (a.seat + i) % a.seats
		given, landed, gives := a.kind.Transfer(a.root, a.seat, peer)
		if peer == a.seat {
			if gives {
				in = append(in, input(given), output(landed))
			}
			continue
		}
		if gives {
			out = append(out, input(given), via(a.seat, peer))
			receivers |= 1 << peer
		}
		if _, landed, takes := a.kind.Transfer(a.root, peer, a.seat); takes {
			in = append(in, via(peer, a.seat), output(landed))
			senders |= 1 << peer
		}
	}
	return out, in, receivers, senders
}

// eagerMove pushes each piece straight to the seat that wants it.
func (a author) eagerMove() *Program {
	p := newProgram(1, 0)
	out, in, _, _ := a.transfers(func(from, to int) Operand { return inbox(from+to-a.seat, 0) })
	p.push(out)
	p.copy(0, in)
	return p
}

// eagerReduce is one hop: whoever wants a result gets every contribution to it.
func (a author) eagerReduce() *Program {
	p := newProgram(1, 0)
	piece := func(seat int) Operand {
		if a.kind == ReduceScatter {
			return input(seat)
		}
		return input(0)
	}
	if a.kind == ReduceTo && a.seat != a.root {
		p.push([]Operand{input(0), inbox(a.root, 0)})
		return p
	}
	if a.kind != ReduceTo {
		p.push(a.pairs(func(peer int) (_, _ Operand) { return piece(peer), inbox(peer, 0) }))
	}
	p.reduce(0, a.sources(piece(a.seat), func(peer int) Operand { return inbox(peer, 0) }), output(0))
	return p
}

// twoHops is an all-reduce in which each seat reduces one slice and pushes the
// result. The second push follows the match, so it needs self-flagging packets.
func (a author) twoHops() *Program {
	p := newProgram(2, a.seats)
	p.push(a.pairs(func(peer int) (_, _ Operand) { return input(peer), inbox(peer, 0) }))
	var targets []Operand
	for i := 1; i < a.seats; i++ {
		targets = append(targets, inbox((a.seat+i)%a.seats, 1))
	}
	p.reduce(0, a.sources(input(a.seat), func(peer int) Operand { return inbox(peer, 0) }), append(targets, output(a.seat))...)
	p.copy(0, a.pairs(func(peer int) (_, _ Operand) { return inbox(peer, 1), output(peer) }))
	return p
}

// pipeline wraps two stages of copies, the second a round behind the first, in
// the signals that guard them. A seat that only receives answers with a signal
// of its own, so that a half of a cell is read before it is written again.
func (p *Program) pipeline(out, in []Operand, receivers, senders uint64) *Program {
	p.sync(Wait, 1, 0, senders)
	p.sync(Wait, 2, -2, receivers&^senders)
	p.copy(0, out)
	p.copy(1, in)
	p.sync(Signal, 0, 0, receivers)
	p.sync(Signal, 1, -2, senders&^receivers)
	return p
}

// stagedMove pushes each piece through its receiver's staging.
func (a author) stagedMove() *Program {
	cells := a.seats
	if a.kind == Scatter || a.kind.Paired() {
		cells = 1
	}
	return newProgram(cells, 0).pipeline(a.transfers(func(from, to int) Operand { return stage(to, from%cells) }))
}

// stagedAllGather writes each input once, and has the other seats read it there.
func (a author) stagedAllGather() *Program {
	_, in, receivers, senders := a.transfers(func(from, _ int) Operand { return stage(from, 0) })
	var out []Operand
	if receivers != 0 {
		out = []Operand{input(0), stage(a.seat, 0)}
	}
	return newProgram(1, 0).pipeline(out, in, receivers, senders)
}

// stagedBroadcast deals one slice to each other seat, where all of them read it,
// so the data leaves the root once.
func (a author) stagedBroadcast() *Program {
	slices := max(1, a.seats-1)
	var out, in []Operand
	for i := range slices {
		slice := (a.seat + i) % slices
		holder := stage((a.root+1+slice)%a.seats, 0)
		if a.seat != a.root {
			in = append(in, holder, output(slice))
			continue
		}
		in = append(in, input(slice), output(slice))
		if a.seats > 1 {
			out = append(out, input(slice), holder)
		}
	}
	if a.seat == a.root {
		return newProgram(1, slices).pipeline(out, in, a.others(), 0)
	}
	return newProgram(1, slices).pipeline(out, in, 0, 1<<a.root)
}

// slices returns how many pieces a reduction is cut into, and which one a seat reduces. A root
// has the whole result to collect, so it reduces none: its slice is -1.
func (a author) slices() (count int, of func(seat int) int) {
	if a.kind != ReduceTo || a.seats == 1 {
		return a.seats, func(seat int) int { return seat }
	}
	return a.seats - 1, func(seat int) int { return (seat+a.seats-a.root)%a.seats - 1 }
}

// stagedReduce has each seat reduce one piece. Unless that is the whole result,
// it leaves the sum in its own cell, for the seats that want it to read.
func (a author) stagedReduce() *Program {
	if a.kind == ReduceTo && a.seats == 2 {
		return a.stagedReduceAtRoot()
	}
	slices, slice := a.slices()
	p, mine := newProgram(a.seats, slices), slice(a.seat)
	targets, lastLag := []Operand{stage(a.seat, a.seat)}, int8(1)
	collects := a.kind == AllReduce || a.kind == ReduceTo && a.seat == a.root
	if collects {
		targets = append(targets, output(mine))
	}
	if a.kind == ReduceScatter {
		p.Slices, targets, lastLag = 0, []Operand{output(0)}, 0
	}
	var parts []Operand
	for i := 1; i < a.seats; i++ {
		if peer := (a.seat + i) % a.seats; slice(peer) >= 0 {
			parts = append(parts, input(slice(peer)), stage(peer, a.seat))
		}
	}
	p.sync(Wait, 1, lastLag, a.others())
	p.copy(0, parts)
	if mine >= 0 {
		p.reduce(1, a.sources(input(mine), func(peer int) Operand { return stage(a.seat, peer) }), targets...)
	}
	if collects {
		p.copy(2, a.pairs(func(peer int) (_, _ Operand) { return stage(peer, peer), output(slice(peer)) }))
	}
	p.sync(Signal, 0, lastLag, a.others())
	return p
}

// stagedReduceAtRoot is for a root with one peer, whose data then travels once.
func (a author) stagedReduceAtRoot() *Program {
	p := newProgram(1, 0)
	if a.seat != a.root {
		return p.pipeline([]Operand{input(0), stage(a.root, 0)}, nil, a.others(), 0)
	}
	p.sync(Wait, 1, 0, a.others())
	p.reduce(1, a.sources(input(0), func(int) Operand { return stage(a.root, 0) }), output(0))
	p.sync(Signal, 1, -2, a.others())
	return p
}

// directMove reads each piece from its sender's input.
func (a author) directMove() *Program {
	p := newProgram(1, 0)
	_, in, receivers, senders := a.transfers(func(from, to int) Operand {
		piece, _, _ := a.kind.Transfer(a.root, from, to)
		return remote(from, piece)
	})
	p.copy(0, in)
	return p.handBack(receivers, senders)
}

// directReduce is stagedReduce, with each seat's piece read from the others' inputs.
func (a author) directReduce() *Program {
	sources := func(piece int) []Operand {
		return a.sources(input(piece), func(peer int) Operand { return remote(peer, piece) })
	}
	switch {
	case a.kind == ReduceScatter:
		p := newProgram(1, 0)
		p.reduce(0, sources(a.seat), output(0))
		return p.handBack(a.others(), a.others())
	case a.kind == ReduceTo && a.seats == 2 && a.seat == a.root:
		p := newProgram(1, 0)
		p.reduce(0, sources(0), output(0))
		return p.handBack(0, a.others())
	case a.kind == ReduceTo && a.seats == 2:
		return newProgram(1, 0).handBack(a.others(), 0)
	}

	slices, slice := a.slices()
	p := newProgram(1, slices)
	if p.Readers = uint8(a.others()); a.kind == ReduceTo {
		p.Readers &^= 1 << a.root
	}
	p.sync(Wait, 1, 0, a.others())
	if a.kind == AllReduce {
		p.reduce(0, sources(a.seat), stage(a.seat, 0), output(a.seat))
	} else if a.seat != a.root {
		p.reduce(0, sources(slice(a.seat)), stage(a.seat, 0))
	}
	if a.kind == AllReduce || a.seat == a.root {
		p.copy(1, a.pairs(func(peer int) (_, _ Operand) { return stage(peer, 0), output(slice(peer)) }))
	}
	p.sync(Signal, 0, 0, a.others())
	return p
}

// direct returns nil if the kind has no direct program. No seat knows where the pieces of
// another's uneven all-to-all lie.
func (a author) direct() *Program {
	switch {
	case a.seats == 1 || a.seats > MaxDirectSeats || a.kind == AllToAllV:
		return nil
	case a.kind.Reduces():
		return a.directReduce()
	default:
		return a.directMove()
	}
}

func (a author) programs() (eager, staged *Program) {
	switch {
	case a.kind.Reduces():
		return a.eagerReduce(), a.stagedReduce()
	case a.kind == AllGather:
		return a.eagerMove(), a.stagedAllGather()
	case a.kind == Broadcast:
		return a.eagerMove(), a.stagedBroadcast()
	default:
		return a.eagerMove(), a.stagedMove()
	}
}
