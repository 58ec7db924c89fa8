package bench

import (
	"bytes"

	"dfccl/gocore/elem"
	"dfccl/gocore/plan"
)

const (
	root = 0
	// The data repeats after this many numbers, so that a large buffer is filled and checked
	// at the speed of memory. It is a prime, which no misplaced chunk is a multiple of.
	period = 16381
)

// A trial is one collective at one size.
type trial struct {
	kind  plan.Kind
	typ   elem.Type
	op    elem.Op // Sum, if the kind does not reduce.
	ranks int
	count int // The operation's.
}

// newTrial rounds size down to whole elements for each rank, but not to none.
func newTrial(o Options, kind plan.Kind, ranks, size int) trial {
	t := trial{kind: kind, typ: o.Type, ranks: ranks}
	if kind.Reduces() {
		t.op = o.Op
	}
	if kind != plan.Barrier {
		in, out := kind.Pieces(ranks, true)
		t.count = max(1, size/o.Type.Size()/max(in, out))
	}
	return t
}

func trials(o Options, ranks int) (all []trial) {
	for _, kind := range o.Kinds {
		for _, size := range o.Sizes {
			if t := newTrial(o, kind, ranks, size); len(all) == 0 || t != all[len(all)-1] {
				all = append(all, t)
			}
		}
	}
	return all
}

func (t trial) pieceBytes() int { return t.count * t.typ.Size() }

// bytes returns the sizes of a rank's input and output.
func (t trial) bytes(rank int) (in, out int) {
	in, out = t.kind.Pieces(t.ranks, rank == root)
	if t.kind == plan.Send {
		out = in
	}
	return in * t.pieceBytes(), out * t.pieceBytes()
}

// size is that of the largest buffer, which is what nccl-tests reports.
func (t trial) size() int { return max(t.bytes(root)) }

// busFactor scales the algorithm's bandwidth to that of a rank's link, as nccl-tests does.
func (t trial) busFactor() float64 {
	others := float64(t.ranks-1) / float64(t.ranks)
	switch t.kind {
	case plan.AllReduce:
		return 2 * others
	case plan.Broadcast, plan.ReduceTo, plan.Send:
		return 1
	default:
		return others
	}
}

// data is one period of each rank's input, and of their reduction.
type data struct {
	trial
	inputs  [][]byte
	reduced []byte
}

func (t trial) generate(seed uint64) data {
	d := data{trial: t}
	n := newNumbers(t.typ, t.op)
	d.inputs, d.reduced = n.generate(seed, t.ranks, min(period, t.size()/n.real.Size()))
	return d
}

func (d data) fill(input []byte, rank int) {
	for len(input) > 0 {
		input = input[copy(input, d.inputs[rank]):]
	}
}

// source returns the data that a piece of a rank's output comes from, and which piece of it.
func (d data) source(rank, piece int) (_ []byte, from int) {
	switch d.kind {
	case plan.AllGather, plan.Gather:
		return d.inputs[piece], 0
	case plan.AllToAll:
		return d.inputs[piece], rank
	case plan.Broadcast:
		return d.inputs[root], 0
	case plan.Scatter:
		return d.inputs[root], rank
	case plan.Send:
		return d.inputs[(rank+d.ranks-1)%d.ranks], 0
	case plan.ReduceScatter:
		return d.reduced, rank
	default:
		return d.reduced, 0
	}
}

// countWrong counts the real and imaginary parts of a complex value apart.
func (d data) countWrong(output []byte, rank int) (wrong int) {
	width := newNumbers(d.typ, d.op).real.Size()
	for piece := 0; len(output) > 0; piece++ {
		source, from := d.source(rank, piece)
		want := source[from*d.pieceBytes()%len(source):]
		for got := output[:d.pieceBytes()]; len(got) > 0; want = source {
			n := min(len(got), len(want))
			wrong += countDifferent(got[:n], want[:n], width)
			got = got[n:]
		}
		output = output[d.pieceBytes():]
	}
	return wrong
}

func countDifferent(a, b []byte, width int) (different int) {
	if bytes.Equal(a, b) {
		return 0
	}
	for i := 0; i < len(a); i += width {
		if !bytes.Equal(a[i:i+width], b[i:i+width]) {
			different++
		}
	}
	return different
}
