package plan

// Costs is a model of a machine, in nanoseconds. A pass takes its hops, plus the time that its
// bytes spend in the most loaded of these.
type Costs struct {
	Hop float64 // From one seat's store to another's acting on it.
	// Per byte that one lane loads or stores in a turn, and per byte of an inbox that it pushes or takes.
	Lane, EagerLane float64
	// Per byte pushed or taken by any seat, if they all share one memory.
	Memory float64
	// Per byte over a seat's link, in its busier direction.
	Link float64
}

// eagerTime is for a pass in which the busiest seat sends or receives `each` bytes per hop. If
// it is rooted, only one seat does.
func (m *Machine) eagerTime(hops, seats int, each uint64, rooted bool) float64 {
	c, bytes := &m.Costs, float64(hops)*float64(each)
	busiest, all, link := 2*bytes, 2*bytes*float64(seats), bytes
	if rooted {
		busiest, all = bytes, 2*bytes
	}
	if m.Packets {
		link *= 2
	}
	return float64(hops)*c.Hop + max(busiest*c.EagerLane/float64(m.Lanes), all*c.Memory, link*c.Link)
}

// turnTime is for the staged pass, since no seat knows yet whether all can offer the direct one.
// The offers and the grant take a hop each, and then each stage takes one, or two with a fence.
func (m *Machine) turnTime(kind Kind, volume uint64) float64 {
	c, hops, stages := &m.Costs, 3.0, 1.0
	if kind == AllReduce || kind == ReduceTo {
		hops, stages = 5, 2
	}
	bytes := stages * float64(volume)
	return hops*c.Hop + max(3*bytes*c.Lane/float64(m.Lanes), bytes*c.Link)
}

// quickestEager returns the eager pass to try, which has no program if a turn is quicker than any that fits.
func (l *Library) quickestEager(m *Machine, r *Request, room Room, peers, volume uint64) (best Pass) {
	var pass Pass
	least := m.turnTime(r.Kind, volume)
	if pass.cut(l.choices[r.Kind][r.Root].eager, r.Bytes).fits(m, room) {
		// A send that fits is promised to be buffered.
		if time := m.eagerTime(1, l.size, r.Bytes*peers, r.Kind.Rooted()); time <= least || r.Kind.Paired() {
			best, least = pass, time
		}
	}
	if r.Kind == AllReduce && m.Packets && pass.cut(l.twoHops, r.Bytes).fits(m, room) &&
		m.eagerTime(2, l.size, pass.Piece*peers, false) < least {
		best = pass
	}
	return best
}
