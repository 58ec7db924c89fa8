package hier

import "dfccl/gocore/plan"

// prelude is a barrier. Only the pairs can tell whether an uneven all-to-all's counts agree, so they go first.
func (a *author) prelude() {
	if a.Kind == plan.AllToAllV {
		a.compareCounts()
	}
	barrier := func(part uint32) {
		if a.then(); len(a.Hosts[a.here]) > 1 {
			a.add(Step{Action: Barrier, Part: part})
			a.then()
		}
	}
	if barrier(within); a.isAgent() {
		a.circulate(a.take(0), a.take(0))
	}
	barrier(within + 1)
}

func (a *author) compareCounts() {
	const word = 8
	mine, theirs := a.take(word*uint64(a.Size())), a.take(word*uint64(a.Size()))
	for peer := range a.Size() {
		if peer != a.Rank {
			a.add(Step{Action: Declare, Peer: peer, To: mine.part(word*uint64(peer), word)})
		}
	}
	a.then()
	for peer := range a.Size() {
		if peer != a.Rank {
			a.send(peer, outward, mine.part(word*uint64(peer), word))
			a.recv(peer, outward, theirs.part(word*uint64(peer), word))
		}
	}
	a.then()
	for peer := range a.Size() {
		if peer != a.Rank {
			a.add(Step{Action: Expect, Peer: peer, From: theirs.part(word*uint64(peer), word)})
		}
	}
}

func (a *author) allReduce() {
	in, out, hosts := a.piece(Input, 0), a.piece(Output, 0), len(a.Hosts)
	var blocks, room, result Span
	if a.isAgent() && !a.sliced {
		if blocks = a.take(uint64(hosts) * in.Bytes); hosts > radix || len(a.Hosts[a.here]) > 1 || a.Device {
			room = blocks
		}
	}
	partial := a.collect(0, in, room)
	if a.then(); a.isAgent() && a.sliced {
		result = a.landing(out)
		a.foldSlices(partial, a.slice(result, a.here))
		a.then()
		for host := range a.others() {
			a.send(a.agent(host), homeward, a.slice(result, a.here))
			a.recv(a.agent(host), homeward, a.slice(result, host))
		}
	} else if a.isAgent() {
		a.circulate(partial, blocks)
		for host := range hosts {
			a.Sources = append(a.Sources, blocks.part(uint64((host+hosts-a.here)%hosts)*in.Bytes, in.Bytes))
		}
		if a.Sources[a.here], result = partial, out; a.Device {
			result = partial
		}
		a.add(Step{Action: Fold, To: result})
	}
	a.then()
	a.distribute(0, result, out)
}

func (a *author) reduceTo() {
	partial := a.collect(0, a.piece(Input, 0), Span{})
	if a.then(); a.Rank == a.Root {
		out := a.piece(Output, 0)
		result := a.landing(out)
		a.foldSlices(partial, a.slice(result, a.here))
		a.then()
		for host := range a.others() {
			a.recv(a.agent(host), homeward, a.slice(result, host))
		}
		a.then()
		a.copy(result, out)
	} else if a.isAgent() {
		result := a.take(a.slice(partial, a.here).Bytes)
		a.foldSlices(partial, result)
		a.then()
		a.send(a.Root, homeward, result)
	}
}

func (a *author) broadcast() {
	in, out, home := a.piece(Input, 0), a.piece(Output, 0), a.host[a.Root]
	var result Span
	if a.Rank == a.Root {
		source := a.fetch(in)
		a.then()
		for host := range a.others() {
			if a.sliced {
				a.send(a.agent(host), outward, a.slice(source, host))
			} else {
				a.send(a.agent(host), outward, source)
			}
		}
		result = in
	} else if a.isAgent() {
		result = a.landing(out)
		mine := result
		if a.sliced {
			mine = a.slice(result, a.here)
		}
		a.recv(a.Root, outward, mine)
		a.then()
		for host := range a.others() {
			if host != home && a.sliced {
				a.send(a.agent(host), homeward, mine)
				a.recv(a.agent(host), homeward, a.slice(result, host))
			}
		}
		a.then()
	}
	a.distribute(0, result, out)
}

// owner returns the rank of a host whose piece this wave is about, if it has so many.
func (a *author) owner(host int) (rank int, ok bool) {
	return a.agent(host), a.turn < len(a.Hosts[host])
}

func (a *author) allGather() {
	pieces := make([]Span, len(a.Hosts))
	if rank, ok := a.owner(a.here); ok && rank == a.Rank {
		pieces[a.here] = a.piece(Input, 0)
		source := a.fetch(pieces[a.here])
		a.then()
		for host := range a.others() {
			a.send(a.agent(host), outward, source)
		}
	}
	for host := range a.others() {
		if rank, ok := a.owner(host); ok && a.isAgent() {
			pieces[host] = a.landing(a.piece(Output, rank))
			a.recv(rank, outward, pieces[host])
		}
	}
	a.then()
	for host := range a.Hosts {
		if rank, ok := a.owner(host); ok {
			a.distribute(host, pieces[host], a.piece(Output, rank))
		}
	}
}

func (a *author) reduceScatter() {
	partials := make([]Span, len(a.Hosts))
	for host := range a.Hosts {
		if rank, ok := a.owner(host); ok {
			partials[host] = a.collect(host, a.piece(Input, rank), Span{})
		}
	}
	if a.then(); !a.isAgent() {
		return
	}
	for host := range a.others() {
		a.send(a.agent(host), outward, partials[host])
	}
	if _, ok := a.owner(a.here); ok {
		out := a.piece(Output, 0)
		result := a.landing(out)
		a.fold(partials[a.here], result)
		a.then()
		a.copy(result, out)
	}
}

// transfers moves each piece straight to the rank that wants it.
func (a *author) transfers() {
	type pair struct {
		peer          int
		in, out, room Span
	}
	var pairs []pair
	switch a.Kind {
	case plan.Send:
		pairs = []pair{{peer: a.Peer, in: a.piece(Input, 0)}}
	case plan.Recv:
		pairs = []pair{{peer: a.Peer, out: a.piece(Output, 0)}}
	default:
		for i := 1; i < a.Size(); i++ {
			p := pair{peer: (a.Rank + i) % a.Size()}
			if given, _, gives := a.Kind.Transfer(a.Root, a.Rank, p.peer); gives {
				p.in = a.piece(Input, given)
			}
			if _, landed, takes := a.Kind.Transfer(a.Root, p.peer, a.Rank); takes {
				p.out = a.piece(Output, landed)
			}
			pairs = append(pairs, p)
		}
		if given, landed, gives := a.Kind.Transfer(a.Root, a.Rank, a.Rank); gives {
			a.copy(a.piece(Input, given), a.piece(Output, landed))
		}
	}
	for i := range pairs {
		p := &pairs[i]
		far := a.host[p.peer] != a.here
		if far {
			p.in = a.fetch(p.in)
		}
		// In place, a piece must have left before another lands on it.
		if p.room = p.out; far && a.Device || a.InPlace && a.Kind == plan.AllToAll {
			p.room = a.take(p.out.Bytes)
		}
	}
	a.then()
	for _, p := range pairs {
		a.send(p.peer, outward, p.in)
		a.recv(p.peer, outward, p.room)
	}
	a.then()
	for _, p := range pairs {
		a.copy(p.room, p.out)
	}
}
