package plan

// exchange is an all-reduce in which each cell serves one pair of seats. One leaves its part
// there, the other overwrites that with the result, and the first reads it just before it leaves
// its next part. So a cache line is only written by a seat that has just fetched it.
func (a author) exchange() *Program {
	p := newProgram(a.seats, a.seats)
	var targets []Operand
	for i := 1; i < a.seats; i++ {
		targets = append(targets, stage(a.seat, (a.seat+i)%a.seats))
	}
	p.sync(Wait, 1, 1, a.others())
	p.copy(2, a.pairs(func(peer int) (_, _ Operand) { return stage(peer, a.seat), output(peer) }))
	p.copy(0, a.pairs(func(peer int) (_, _ Operand) { return input(peer), stage(peer, a.seat) }))
	p.reduce(1, a.sources(input(a.seat), func(peer int) Operand { return stage(a.seat, peer) }), append(targets, output(a.seat))...)
	p.sync(Signal, 0, 1, a.others())
	return p
}

// whole is an all-reduce in which each seat reads every input whole, and stages nothing. It
// cannot work in place.
func (a author) whole() *Program {
	p := newProgram(1, 0)
	p.reduce(0, a.sources(input(0), func(peer int) Operand { return remote(peer, 0) }), output(0))
	return p.handBack(a.others(), a.others())
}

// fitToCaches adapts the plan of an all-reduce to seats that are processors.
func (l *Library) fitToCaches(m *Machine, bytes uint64, p *Plan) {
	p.Staged.Program = l.exchange // It has the same cells and slices.
	// To overwrite an input is to take each line back from its reader, which costs more than staging.
	p.Apart = true
	// Reading whole inputs moves more among over two seats, and once the inputs outgrow the cache.
	const mostSweeps = 32
	if p.Direct.Program != nil && float64(bytes)*float64(l.size-2)*m.Costs.Lane <= 4*m.Costs.Hop && bytes <= mostSweeps*m.Sweep {
		lanes := p.Direct.Lanes
		p.Direct.cut(l.whole, bytes).deal(lanes, m.Sweep)
	}
}
