package call

import (
	"math"

	"dfccl/gocore/elem"
	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
)

const (
	// MaxBytes bounds one buffer.
	MaxBytes = 1 << 40
	// MaxKey bounds a key, in bytes.
	MaxKey = 1024
	// MaxWholeScale is the least size of a scale for integers that may have been rounded.
	MaxWholeScale = 1 << 53
)

// Check refuses arguments that are wrong whatever the other ranks pass. It also
// zeroes what the kind ignores, so that signatures can be compared whole.
func (c *Call) Check(rank, size int) error {
	if err := c.checkChoices(size); err != nil {
		return err
	}
	if err := c.measure(rank, size); err != nil {
		return err
	}
	return c.checkBuffers(rank)
}

// Refuse returns an error about one of c's arguments.
func (c *Call) Refuse(code fault.Code, format string, args ...any) error {
	return fault.New(code, c.Kind.String()+": "+format, args...)
}

func (c *Call) checkChoices(size int) error {
	switch {
	case c.Kind >= plan.NumKinds:
		return fault.New(fault.Invalid, "there is no operation of %s", c.Kind)
	case c.Kind == plan.Barrier:
		c.Type, c.Count = 0, 0
	case c.Type >= elem.NumTypes:
		return c.Refuse(fault.Invalid, "there is no %s", c.Type)
	}
	if !c.Kind.Reduces() {
		c.Reduction = 0
	} else if _, _, ok := elem.Lower(c.Type, c.Reduction); !ok || c.Reduction >= elem.NumOps {
		return c.Refuse(fault.Invalid, "%s is not defined on %s", c.Reduction, c.Type)
	} else if c.Reduction == elem.PremulSum && c.Type.IsInteger() && (c.Scale != math.Trunc(c.Scale) || math.Abs(c.Scale) >= MaxWholeScale) {
		return c.Refuse(fault.Invalid, "the scale for %s must be a whole number between -2^53 and 2^53, and is %v", c.Type, c.Scale)
	}
	c.Root = 0
	outside := c.Peer < 0 || c.Peer >= size
	switch {
	case c.Kind.Rooted() && outside:
		return c.Refuse(fault.Invalid, "root %d is not one of the ranks 0 to %d", c.Peer, size-1)
	case c.Kind.Paired() && outside && (c.Kind != plan.Recv || c.Peer != AnySource):
		return c.Refuse(fault.Invalid, "peer %d is not one of the ranks 0 to %d", c.Peer, size-1)
	case c.Kind.Paired() && c.Key != "":
		return c.Refuse(fault.Invalid, "a send and a receive match by tag, and take no key")
	case len(c.Key) > MaxKey:
		return c.Refuse(fault.Limit, "the key has %d bytes, and the limit is %d", len(c.Key), MaxKey)
	case c.Kind.Rooted():
		c.Root = uint16(c.Peer)
	}
	return nil
}

func (c *Call) measure(rank, size int) error {
	// Clamping first keeps the arithmetic from wrapping.
	bytes := func(count uint64) uint64 { return min(count, MaxBytes+1) * uint64(c.Type.Size()) }
	if c.Kind == plan.AllToAllV {
		if len(c.InputCounts) != size || len(c.OutputCounts) != size {
			return c.Refuse(fault.Invalid, "it needs one input count and one output count for each of %d ranks", size)
		}
		if c.InputCounts[rank] != c.OutputCounts[rank] {
			return c.Refuse(fault.Invalid, "rank %d sends itself %d elements but expects %d",
				rank, c.InputCounts[rank], c.OutputCounts[rank])
		}
		c.Count, c.InputBytes, c.OutputBytes = 0, 0, 0
		for i := range size {
			c.InputBytes += bytes(c.InputCounts[i])
			c.OutputBytes += bytes(c.OutputCounts[i])
		}
	} else {
		in, out := c.Kind.Pieces(size, rank == c.Peer)
		c.InputBytes, c.OutputBytes = uint64(in)*bytes(c.Count), uint64(out)*bytes(c.Count)
	}
	if max(c.InputBytes, c.OutputBytes) > MaxBytes {
		return c.Refuse(fault.Limit, "a buffer may have at most %d bytes", uint64(MaxBytes))
	}
	return nil
}

func (c *Call) checkBuffers(rank int) error {
	// An empty buffer keeps its address, which says what memory the operation is on.
	usesInput, usesOutput := c.Kind.Pieces(1, rank == c.Peer)
	if usesInput == 0 {
		c.Input = nil
	}
	if usesOutput == 0 {
		c.Output = nil
	}
	if c.InputBytes > 0 && c.Input == nil {
		return c.Refuse(fault.Invalid, "the input is null")
	}
	if c.OutputBytes > 0 && c.Output == nil {
		return c.Refuse(fault.Invalid, "the output is null")
	}
	if !c.Overlaps() {
		return nil
	}
	in, out := uint64(uintptr(c.Input)), uint64(uintptr(c.Output))
	switch {
	case c.Kind == plan.AllToAllV:
		return c.Refuse(fault.Invalid, "the input and the output overlap, and it cannot work in place")
	case c.InputBytes < c.OutputBytes:
		out += uint64(rank) * c.InputBytes
	case c.InputBytes > c.OutputBytes:
		in += uint64(rank) * c.OutputBytes
	}
	if in != out {
		return c.Refuse(fault.Invalid, "the input and the output overlap, other than exactly in place")
	}
	return nil
}
