package plan

// pushing returns a direct program that also writes to the other seats' outputs, or nil if that
// gains nothing. Each byte then passes through one seat once, and nothing is staged.
func (a author) pushing() *Program {
	everywhere := func(piece int) (targets []Operand) {
		for i := range a.seats {
			targets = append(targets, a.outputOf((a.seat+i)%a.seats, piece))
		}
		return targets
	}
	root := uint64(1) << a.root
	atRoot := uint64(0)
	if a.seat == a.root {
		atRoot = a.others()
	}
	sources := a.sources(input(a.seat), func(peer int) Operand { return remote(peer, a.seat) })

	switch {
	case a.direct() == nil:
		return nil
	case a.kind == AllReduce:
		p := newProgram(1, a.seats)
		p.reduce(0, sources, everywhere(a.seat)...)
		return p.lend(a.others(), a.others(), a.others())
	case a.kind == ReduceTo:
		p := newProgram(1, a.seats)
		p.reduce(0, sources, a.outputOf(a.root, a.seat))
		return p.lend(a.others(), atRoot, a.others())
	case a.kind == AllGather:
		p := newProgram(1, 0)
		p.spread(input(0), everywhere(a.seat))
		return p.lend(0, a.others(), a.others())
	case a.kind == Gather:
		p := newProgram(1, 0)
		p.copy(0, []Operand{input(0), a.outputOf(a.root, a.seat)})
		return p.lend(0, atRoot, root&a.others())
	case a.kind == Broadcast && a.seats == 2:
		// The root's link carries the data once, whichever seat moves it.
		p, source := newProgram(1, 2), input(a.seat)
		if a.seat != a.root {
			source = remote(a.root, a.seat)
		}
		p.spread(source, everywhere(a.seat))
		return p.lend(atRoot, a.others(), a.others())
	case a.kind == Broadcast:
		// Each other seat passes one slice on, so the data leaves the root once.
		p := newProgram(1, a.seats-1)
		if a.seat == a.root {
			return p.lend(a.others(), a.others(), 0)
		}
		slice := (a.seat + a.seats - a.root - 1) % a.seats
		p.spread(remote(a.root, slice), everywhere(slice))
		return p.lend(0, a.others()&^root, a.others())
	default:
		return nil
	}
}

func (a author) outputOf(seat, piece int) Operand {
	if seat == a.seat {
		return output(piece)
	}
	return Operand{Space: RemoteOutput, Seat: uint8(seat), Index: uint8(piece)}
}

func (p *Program) spread(source Operand, targets []Operand) {
	p.move(Spread, 0, append([]Operand{source}, targets...), func(i int) bool { return i > 0 })
}

// lend is handBack for a seat whose output is written too. owners are those whose buffers it uses.
func (p *Program) lend(readers, writers, owners uint64) *Program {
	p.handBack(readers|writers, owners)
	p.Readers, p.Writers = uint8(readers), uint8(writers)
	return p
}
