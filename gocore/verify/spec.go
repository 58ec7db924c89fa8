package verify

import "dfccl/gocore/plan"

// This file is the meaning of each kind, in bytes of the callers' buffers. It takes
// nothing from the algorithms, and does not know how they cut a buffer.

// everybody is the origin of a reduction of all seats, in seat order.
const everybody = -1

// value is a run of bytes from the input of its origin. With no bytes it is junk.
type value struct {
	origin        int
	offset, bytes uint64
}

// result returns the runs that make up a seat's output, in order.
func (op *Operation) result(seat int) (runs []value) {
	own := uint64(seat) * op.Bytes
	fromEach := func(offset uint64) {
		for origin := range op.Plans {
			runs = append(runs, value{origin, offset, op.Bytes})
		}
	}
	switch kind := op.Kind; {
	case kind == plan.AllReduce, kind == plan.ReduceTo && seat == op.Root:
		return []value{{everybody, 0, op.Bytes}}
	case kind == plan.ReduceScatter:
		return []value{{everybody, own, op.Bytes}}
	case kind == plan.Broadcast:
		return []value{{op.Root, 0, op.Bytes}}
	case kind == plan.Scatter:
		return []value{{op.Root, own, op.Bytes}}
	case kind.Paired() && seat == plan.Receiver:
		return []value{{plan.Sender, 0, op.Bytes}}
	case kind == plan.AllGather, kind == plan.Gather && seat == op.Root:
		fromEach(0)
	case kind == plan.AllToAll:
		fromEach(own)
	case kind == plan.AllToAllV:
		for origin, gives := range op.Counts {
			runs = append(runs, value{origin, sum(gives[:seat]), gives[seat]})
		}
	}
	return runs
}

func (op *Operation) inputBytes(seat int) uint64 {
	switch kind := op.Kind; {
	case kind == plan.AllToAllV:
		return sum(op.Counts[seat])
	case kind == plan.Barrier, kind.Paired() && seat != plan.Sender,
		(kind == plan.Broadcast || kind == plan.Scatter) && seat != op.Root:
		return 0
	case kind == plan.ReduceScatter, kind == plan.Scatter, kind == plan.AllToAll:
		return uint64(len(op.Plans)) * op.Bytes
	default:
		return op.Bytes
	}
}

// worksInPlace reports whether the smaller buffer may be the seat's own part of the larger.
func (op *Operation) worksInPlace(way Way) bool {
	return op.Kind != plan.AllToAllV && !op.Kind.Paired() && (way != Direct || op.Kind.DirectInPlace() && !op.Plans[0].Apart)
}

func (op *Operation) unequalBuffers() bool {
	return op.Kind == plan.AllGather || op.Kind == plan.ReduceScatter || op.Kind == plan.Gather || op.Kind == plan.Scatter
}

// holdsStaging reports whether the next turn waits for a seat to end.
func (op *Operation) holdsStaging(seat int) bool { return !op.Kind.Paired() || seat == plan.Receiver }

func sum(counts []uint64) (total uint64) {
	for _, count := range counts {
		total += count
	}
	return total
}
