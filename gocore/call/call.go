package call

import (
	"fmt"
	"strings"
	"unsafe"

	"dfccl/gocore/elem"
	"dfccl/gocore/plan"
)

// Memory is where an operation's buffers are. The numbers are dfccl_memory's.
type Memory uint8

// The kinds of memory.
const (
	Auto Memory = iota
	Host
	Device
	// Native is Device if the communicator has a GPU, and otherwise Host.
	Native
)

// Signature is what all seats of an operation must agree on. It has no pointers,
// and lies in shared memory.
type Signature struct {
	Count     uint64
	Kind      plan.Kind
	Type      elem.Type
	Reduction elem.Op
	Memory    Memory
	Root      uint16
	Captured  bool
}

func (s Signature) String() string {
	var b strings.Builder
	b.WriteString(s.Kind.String())
	switch s.Kind {
	case plan.Barrier:
	case plan.AllToAllV:
		fmt.Fprintf(&b, " of %s", s.Type)
	default:
		fmt.Fprintf(&b, " of %d %s", s.Count, s.Type)
	}
	if s.Kind.Reduces() {
		fmt.Fprintf(&b, " with %s", s.Reduction)
	}
	if s.Kind.Rooted() {
		fmt.Fprintf(&b, " at root %d", s.Root)
	}
	if s.Memory == Device {
		b.WriteString(" on the GPU")
	} else {
		b.WriteString(" on the host")
	}
	if s.Captured {
		b.WriteString(", captured in a graph")
	}
	return b.String()
}

// NoStream stands for a stream when the buffers are ready now and a wait blocks the thread.
const NoStream = ^uintptr(0)

// AnySource is the peer of a receive that takes whichever send comes.
const AnySource = -1

// Call is one rank's request for one operation.
type Call struct {
	Signature
	Peer int // The root, or the other end.
	Tag  int64
	Key  string
	// Number is the place of an unkeyed collective in its communicator. Matching sets it.
	Number        uint64
	Input, Output unsafe.Pointer
	// InputCounts and OutputCounts, for AllToAllV, are read only until the call is submitted.
	InputCounts, OutputCounts []uint64
	Scale                     float64
	Priority                  int8
	Stream                    uintptr
	// Sequence names the capture if Captured, and otherwise the stream.
	Sequence uint64
	// InOrder makes the operation start only after the last such one has ended.
	InOrder bool
	// InLine is set by an executor that keeps that order for a whole batch at once.
	InLine bool
	// Part, unless it is zero, is the name of a step of an operation that spans hosts.
	Part [2]uint64
	// MustFind refuses to be the first to submit, with match.ErrNotFound.
	MustFind bool

	// InputBytes and OutputBytes are set by Check.
	InputBytes, OutputBytes uint64
	// Allocations holds CUDA's numbers for the memory of a device input and output.
	Allocations [2]uint64
	// Resident is set if no buffer is in pinned or managed memory.
	Resident bool
}

// Name says which operation c is, in words that mean the same on every rank.
func (c *Call) Name(rank int) string {
	switch {
	case c.Kind == plan.Send:
		return fmt.Sprintf("the transfer from rank %d to rank %d with tag %d", rank, c.Peer, c.Tag)
	case c.Kind == plan.Recv:
		return fmt.Sprintf("the transfer from rank %d to rank %d with tag %d", c.Peer, rank, c.Tag)
	case c.Key != "":
		return fmt.Sprintf("the collective with key %.200q", c.Key)
	default:
		return fmt.Sprintf("collective number %d", c.Number)
	}
}

// OnlyGives reports whether the call's own rank is none the worse if it never happens. c has passed Check.
func (c *Call) OnlyGives(rank int) bool {
	return c.Kind != plan.Barrier && c.Output == nil || c.Kind == plan.Broadcast && c.Peer == rank && c.Input == c.Output
}

// IsPart reports whether the call is the proxy's, and not the program's.
func (c *Call) IsPart() bool { return c.Part != [2]uint64{} }

// Overlaps reports whether the call works in place. c has been measured.
func (c *Call) Overlaps() bool {
	return overlap(c.Input, c.InputBytes, c.Output, c.OutputBytes)
}

// Conflicts reports whether either of two measured calls writes memory that the other uses.
func (c *Call) Conflicts(other *Call) bool {
	return overlap(c.Output, c.OutputBytes, other.Output, other.OutputBytes) ||
		overlap(c.Output, c.OutputBytes, other.Input, other.InputBytes) ||
		overlap(c.Input, c.InputBytes, other.Output, other.OutputBytes)
}

func overlap(a unsafe.Pointer, aBytes uint64, b unsafe.Pointer, bBytes uint64) bool {
	x, y := uint64(uintptr(a)), uint64(uintptr(b))
	return max(x, y) < min(x+aBytes, y+bBytes)
}

// Request returns what the planner needs to know. c has passed Check.
func (c *Call) Request() plan.Request {
	size := uint64(c.Type.Size())
	r := plan.Request{Kind: c.Kind, Root: int(c.Root), Bytes: c.Count * size}
	if c.Kind == plan.AllToAllV {
		r.Extents = make([]plan.Extent, 0, 2*len(c.InputCounts))
		for _, counts := range [][]uint64{c.InputCounts, c.OutputCounts} {
			var offset uint64
			for _, count := range counts {
				r.Extents = append(r.Extents, plan.Extent{Offset: offset, Bytes: count * size})
				offset += count * size
			}
		}
	}
	return r
}
