package comm

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"unsafe"

	"dfccl/gocore/call"
	"dfccl/gocore/elem"
	"dfccl/gocore/plan"
	"dfccl/gocore/reduce"
)

// A group is one communicator: its members' handles and their ranks in the world.
type group struct {
	comms []*Comm
	world []int
}

// A part is one rank's share of an operation.
type part struct {
	comm *Comm
	call call.Call
	// place orders the program's operations. A rank waits for one only when it has
	// submitted all its parts up to that place, so waits cannot form a cycle.
	place int
	// Parts of one chain match by order, so a rank submits them by place.
	chain string
	// memory holds the buffers and guard bytes, and must end up equal to want.
	memory, want  []byte
	input, output int // Offsets in memory.
}

func (p *part) String() string {
	return fmt.Sprintf("operation %d (%s, key %q) at rank %d of %d",
		p.place, p.call.Signature, p.call.Key, p.comm.place.Rank, p.comm.Size())
}

type generator struct {
	*rand.Rand
	noise []byte
	// largest bounds the bytes in all of an operation's buffers together.
	largest int
}

func newGenerator(seed uint64, largest int) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), noise: make([]byte, 65521), largest: largest}
	for i := range g.noise {
		g.noise[i] = byte(g.Uint32())
	}
	return g
}

// bytes has a prime period, so that a misplaced chunk shows.
func (g *generator) bytes(n int) []byte {
	out := make([]byte, n)
	for done, from := 0, g.IntN(len(g.noise)); done < n; from = 0 {
		done += copy(out[done:], g.noise[from:])
	}
	return out
}

func (g *generator) count(t elem.Type, buffers int) uint64 {
	most := g.largest / buffers
	edges := []int{512, 4 << 10, 16 << 10, 32 << 10, 64 << 10, 128 << 10}
	bytes := [...]int{0, g.IntN(64), g.IntN(600), g.IntN(5000), g.IntN(most), edges[g.IntN(len(edges))] + 16*(g.IntN(3)-1)}
	return uint64(min(bytes[g.IntN(len(bytes))], most) / t.Size())
}

// program returns each world rank's parts, by place.
func (g *generator) program(groups []group, operations int) [][]*part {
	parts := make([][]*part, len(groups[0].world))
	for place := range operations {
		which := g.IntN(len(groups))
		for _, p := range g.operation(groups[which]) {
			p.place = place
			p.chain = fmt.Sprint(which, p.chain)
			rank := groups[which].world[p.comm.place.Rank]
			parts[rank] = append(parts[rank], p)
		}
	}
	return parts
}

func (g *generator) operation(in group) []*part {
	n := len(in.comms)
	c := call.Call{Peer: g.IntN(n), Priority: int8(g.IntN(3) - 1)}
	c.Kind, c.Type = plan.Kind(g.IntN(int(plan.NumKinds))), elem.Type(g.IntN(int(elem.NumTypes)))
	for defined := false; !defined; {
		c.Reduction = elem.Op(g.IntN(int(elem.NumOps)))
		_, _, defined = elem.Lower(c.Type, c.Reduction)
	}
	if c.Kind.Paired() {
		return g.transfer(in, c)
	}
	if g.IntN(3) > 0 {
		c.Key = fmt.Sprint("key ", g.IntN(20)) // Some keys are in flight twice.
	}
	c.Count = g.count(c.Type, n)
	if c.Kind == plan.AllGather || c.Kind == plan.ReduceScatter || c.Kind == plan.AllToAll {
		c.Count = g.count(c.Type, n*n)
	}
	parts := make([]*part, n)
	for rank := range parts {
		p := &part{comm: in.comms[rank], call: c, chain: c.Key}
		if p.call.Scale = float64(g.IntN(9) - 4); !p.call.Type.IsInteger() {
			p.call.Scale /= 3
		}
		if g.IntN(4) == 0 {
			p.call.Priority = int8(g.Uint32()) // Ranks need not agree on it.
		}
		if c.Kind == plan.AllToAllV {
			p.call.InputCounts, p.call.OutputCounts = make([]uint64, n), make([]uint64, n)
		}
		parts[rank] = p
	}
	if c.Kind == plan.AllToAllV {
		most := g.count(c.Type, n)
		for from, p := range parts {
			for to, q := range parts {
				count := min(most, g.count(c.Type, max(1, n*n/3)))
				p.call.InputCounts[to], q.call.OutputCounts[from] = count, count
			}
		}
	}
	inputs := make([][]byte, n)
	for rank, p := range parts {
		inputs[rank] = g.bytes(inputBytes(&p.call, rank, n))
		if c.Type == elem.Bool && c.Kind.Reduces() {
			for i := range inputs[rank] {
				inputs[rank][i] &= 1
			}
		}
	}
	for rank, output := range reference(parts, inputs) {
		g.allocate(parts[rank], inputs[rank], output, c.Kind != plan.AllToAllV && g.IntN(2) == 0)
	}
	return parts
}

func (g *generator) transfer(in group, c call.Call) []*part {
	from, to := g.IntN(len(in.comms)), c.Peer
	c.Tag, c.Count = int64(g.IntN(3)-1), g.count(c.Type, 2)
	send := &part{comm: in.comms[from], call: c, chain: fmt.Sprint("send ", to, c.Tag)}
	recv := &part{comm: in.comms[to], call: c, chain: fmt.Sprint("recv ", from, c.Tag)}
	send.call.Kind, recv.call.Kind, recv.call.Peer = plan.Send, plan.Recv, from
	data := g.bytes(int(c.Count) * c.Type.Size())
	g.allocate(send, data, nil, false)
	g.allocate(recv, nil, data, false)
	return []*part{send, recv}
}

// allocate puts a part's buffers at any alignment, between guard bytes.
func (g *generator) allocate(p *part, input, output []byte, inPlace bool) {
	const guard = 64
	gap := func() int { return guard + g.IntN(2)*g.IntN(guard) }
	p.input = gap()
	p.output = p.input + len(input) + gap()
	if inPlace && len(input) > 0 && len(output) > 0 {
		p.output = p.input
		if len(input) < len(output) {
			p.input += p.comm.place.Rank * len(input)
		} else if len(input) > len(output) {
			p.output += p.comm.place.Rank * len(output)
		}
	}
	p.memory = g.bytes(max(p.input+len(input), p.output+len(output)) + guard)
	copy(p.memory[p.input:], input)
	p.want = bytes.Clone(p.memory)
	copy(p.want[p.output:], output)
	p.call.Input, p.call.Output = address(p.memory[p.input:]), address(p.memory[p.output:])
}

func inputBytes(c *call.Call, rank, n int) int {
	count := int(c.Count)
	switch {
	case c.Kind == plan.AllToAllV:
		count = total(c.InputCounts)
	case c.Kind == plan.Barrier, (c.Kind == plan.Broadcast || c.Kind == plan.Scatter) && rank != c.Peer:
		count = 0
	case c.Kind == plan.ReduceScatter, c.Kind == plan.Scatter, c.Kind == plan.AllToAll:
		count *= n
	}
	return count * c.Type.Size()
}

func total(counts []uint64) (sum int) {
	for _, count := range counts {
		sum += int(count)
	}
	return sum
}

func fold(t elem.Type, op elem.Op, inputs [][]byte, scales []float64) []byte {
	result := make([]byte, len(inputs[0]))
	var sources []unsafe.Pointer
	for _, input := range inputs {
		sources = append(sources, address(input))
	}
	reduce.Fold(t, op, []unsafe.Pointer{address(result)}, sources, len(result), scales)
	return result
}

// reduceByHost follows the order and the roundings that the docs promise.
func reduceByHost(parts []*part, inputs [][]byte) []byte {
	t, op, _ := elem.Lower(parts[0].call.Type, parts[0].call.Reduction)
	var scales []float64
	for _, p := range parts {
		scales = append(scales, p.call.Scale)
	}
	r := parts[0].comm.roster
	if r == nil || op == elem.Avg && !t.IsFloat() {
		return fold(t, op, inputs, scales)
	}
	var partials [][]byte
	var weights []float64
	for _, ranks := range r.atlas.Hosts {
		var theirs [][]byte
		var factors []float64
		for _, rank := range ranks {
			theirs, factors = append(theirs, inputs[rank]), append(factors, scales[rank])
		}
		partials, weights = append(partials, fold(t, op, theirs, factors)), append(weights, float64(len(ranks))/float64(len(parts)))
	}
	if op == elem.PremulSum {
		op = elem.Sum
	} else if op == elem.Avg && !r.atlas.Even() {
		op = elem.PremulSum
	}
	return fold(t, op, partials, weights)
}

// reference returns each rank's output. It folds whole buffers at once, with the
// arithmetic that package reduce tests against a reference of its own.
func reference(parts []*part, inputs [][]byte) [][]byte {
	c, outputs := &parts[0].call, make([][]byte, len(parts))
	root, size := c.Peer, c.Type.Size()
	piece := func(buffer []byte, i int) []byte { return buffer[i*int(c.Count)*size:][:int(c.Count)*size] }
	reduced := make([]byte, len(inputs[0]))
	if c.Kind.Reduces() && len(reduced) > 0 {
		reduced = reduceByHost(parts, inputs)
	}
	for rank := range outputs {
		switch {
		case c.Kind == plan.AllReduce, c.Kind == plan.ReduceTo && rank == root:
			outputs[rank] = reduced
		case c.Kind == plan.ReduceScatter:
			outputs[rank] = piece(reduced, rank)
		case c.Kind == plan.AllGather, c.Kind == plan.Gather && rank == root:
			outputs[rank] = slices.Concat(inputs...)
		case c.Kind == plan.Broadcast:
			outputs[rank] = inputs[root]
		case c.Kind == plan.Scatter:
			outputs[rank] = piece(inputs[root], rank)
		case c.Kind == plan.AllToAll:
			for _, input := range inputs {
				outputs[rank] = append(outputs[rank], piece(input, rank)...)
			}
		case c.Kind == plan.AllToAllV:
			for from, p := range parts {
				counts := p.call.InputCounts
				outputs[rank] = append(outputs[rank], inputs[from][total(counts[:rank])*size:total(counts[:rank+1])*size]...)
			}
		}
	}
	return outputs
}
