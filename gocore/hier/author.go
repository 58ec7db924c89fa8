package hier

import (
	"iter"

	"dfccl/gocore/plan"
)

// author writes one wave.
type author struct {
	*Plan
	*Wave
	here int    // This rank's host.
	turn int    // Which of a host's ranks is its agent.
	at   uint64 // Where the wave begins in each piece.
}

// The parts that tell a wave's steps apart. Those within a host add a host's number.
const (
	outward = iota
	homeward
	firstRound
	within = 32
)

// agent returns a host's agent. A root always is one.
func (a *author) agent(host int) int {
	if a.Kind.Rooted() && a.host[a.Root] == host {
		return a.Root
	}
	return a.Agent(host, a.turn)
}

func (a *author) isAgent() bool { return a.agent(a.here) == a.Rank }

// others yields the other hosts, from the next one on, so that they do not all load one link at once.
func (a *author) others() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 1; i < len(a.Hosts) && yield((a.here+i)%len(a.Hosts)); i++ {
		}
	}
}

// piece returns this wave's part of a piece of the input or the output.
func (a *author) piece(space Space, index int) Span {
	whole := Span{space, uint64(index) * a.Bytes, a.Bytes}
	if a.Kind == plan.AllToAllV {
		extent := a.Extents[int(space)*a.Size()+index]
		whole.Offset, whole.Bytes = extent.Offset, extent.Bytes
	}
	return whole.part(a.at, a.segment)
}

// landing returns where the network and the processor can reach what is or will be in s.
func (a *author) landing(s Span) Span {
	if a.Device {
		return a.take(s.Bytes)
	}
	return s
}

// fetch returns the landing of an input, which holds it after the next wait.
func (a *author) fetch(in Span) Span {
	landing := a.landing(in)
	a.copy(in, landing)
	return landing
}

// collect reduces an input within the host. At the agent it returns the result, which is at the
// start of room unless that is empty.
func (a *author) collect(part int, in, room Span) Span {
	alone := len(a.Hosts[a.here]) == 1 && !a.Scales
	switch {
	case alone && room.Bytes == 0:
		return a.fetch(in)
	case room.Bytes == 0 && a.isAgent():
		room = a.take(in.Bytes)
	}
	if room = room.part(0, in.Bytes); alone {
		a.copy(in, room)
	} else {
		a.add(Step{Action: Reduce, Peer: a.agent(a.here), Part: uint32(within + 2*part), From: in, To: room})
	}
	return room
}

// distribute copies what the agent has into the outputs of the host.
func (a *author) distribute(part int, from, out Span) {
	if len(a.Hosts[a.here]) == 1 {
		a.copy(from, out)
	} else {
		a.add(Step{Action: Broadcast, Peer: a.agent(a.here), Part: uint32(within + 2*part + 1), From: from, To: out})
	}
}

// slice returns the part of a segment that a host handles. A root's link is the busiest, so
// its host handles none, unless it handles all.
func (a *author) slice(s Span, host int) Span {
	count := len(a.Hosts)
	if a.Kind.Rooted() {
		home := a.host[a.Root]
		if !a.sliced && host == home {
			return s
		} else if !a.sliced || host == home {
			return s.part(0, 0)
		}
		host, count = (host+count-home-1)%count, count-1
	}
	each := roundUp(divUp(s.Bytes, uint64(count)), grain)
	return s.part(uint64(host)*each, each)
}

// fold reduces this host's contribution with one from each other host's agent.
func (a *author) fold(own, to Span) {
	if own.Bytes == 0 {
		return
	}
	for host := range a.Hosts {
		source := own
		if host != a.here {
			source = a.take(own.Bytes)
			a.recv(a.agent(host), outward, source)
		}
		a.Sources = append(a.Sources, source)
	}
	a.then()
	a.add(Step{Action: Fold, To: to})
}

// foldSlices leaves the result of this host's slice in `to`.
func (a *author) foldSlices(partial, to Span) {
	for host := range a.others() {
		a.send(a.agent(host), outward, a.slice(partial, host))
	}
	a.fold(a.slice(partial, a.here), to)
}

// circulate gives each agent every other's block, in a number of rounds that grows with the
// logarithm of the hosts. blocks holds them from this host's on. own stands for the first of
// them if there is only one round.
func (a *author) circulate(own, blocks Span) {
	hosts, round := len(a.Hosts), uint32(firstRound)
	for have := 1; have < hosts; have *= radix {
		for distance := have; distance < min(hosts, have*radix); distance += have {
			bytes := uint64(min(have, hosts-distance)) * own.Bytes
			from := Span{own.Space, own.Offset, bytes}
			a.add(Step{Action: Send, Peer: a.agent((a.here + hosts - distance) % hosts), Part: round, From: from})
			a.add(Step{Action: Recv, Peer: a.agent((a.here + distance) % hosts), Part: round, To: blocks.part(uint64(distance)*own.Bytes, bytes)})
		}
		a.then()
		round++
	}
}
