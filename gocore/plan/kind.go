package plan

import "fmt"

// Kind is what an operation does. The numbers are dfccl_kind's.
type Kind uint8

// The kinds.
const (
	AllReduce Kind = iota
	AllGather
	ReduceScatter
	Broadcast
	ReduceTo
	Gather
	Scatter
	AllToAll
	AllToAllV
	Barrier
	Send
	Recv
	NumKinds
)

var kindNames = [NumKinds]string{
	"all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce", "gather", "scatter",
	"all_to_all", "all_to_all_v", "barrier", "send", "recv",
}

func (k Kind) String() string {
	if k >= NumKinds {
		return fmt.Sprintf("kind %d", uint8(k))
	}
	return kindNames[k]
}

// Reduces reports whether k takes an operator.
func (k Kind) Reduces() bool { return k == AllReduce || k == ReduceScatter || k == ReduceTo }

// Rooted reports whether k takes a root.
func (k Kind) Rooted() bool { return k >= Broadcast && k <= Scatter }

// Paired reports whether k is one end of a point-to-point transfer.
func (k Kind) Paired() bool { return k == Send || k == Recv }

// DirectInPlace reports whether a seat may offer the direct pass when its buffers overlap.
func (k Kind) DirectInPlace() bool { return k != AllToAll }

// The seats of a point-to-point transfer.
const (
	Sender   = 0
	Receiver = 1
)

// Pieces returns how many times the operation's count a seat's input and output hold.
func (k Kind) Pieces(seats int, isRoot bool) (in, out int) {
	atRoot := func(pieces int) int {
		if isRoot {
			return pieces
		}
		return 0
	}
	switch k {
	case AllReduce:
		return 1, 1
	case AllGather:
		return 1, seats
	case ReduceScatter:
		return seats, 1
	case Broadcast:
		return atRoot(1), 1
	case ReduceTo:
		return 1, atRoot(1)
	case Gather:
		return 1, atRoot(seats)
	case Scatter:
		return atRoot(seats), 1
	case AllToAll, AllToAllV:
		return seats, seats
	case Send:
		return 1, 0
	case Recv:
		return 0, 1
	default:
		return 0, 0
	}
}

// Transfer says which piece of its input, if any, one seat gives another in an
// operation that only moves data, and where it lands.
func (k Kind) Transfer(root, from, to int) (inPiece, outPiece int, ok bool) {
	switch k {
	case AllGather:
		return 0, from, true
	case Broadcast:
		return 0, 0, from == root
	case Gather:
		return 0, from, to == root
	case Scatter:
		return to, 0, from == root
	case Send, Recv:
		return 0, 0, from == Sender && to == Receiver
	default:
		return to, from, true
	}
}
