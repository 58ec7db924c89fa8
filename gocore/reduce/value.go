package reduce

import (
	"encoding/binary"
	"math"

	"dfccl/gocore/elem"
)

// Value returns one float or integer as a scale. An integer is read as signed, since products wrap.
func Value(t elem.Type, element []byte) float64 {
	var padded [8]byte
	copy(padded[:], element)
	bits, spare := binary.LittleEndian.Uint64(padded[:]), 64-8*t.Size()
	var wide [1]float32
	switch {
	case t.IsInteger():
		return float64(int64(bits<<spare) >> spare)
	case t == elem.Float64:
		return math.Float64frombits(bits)
	case t == elem.Float32:
		wide[0] = math.Float32frombits(uint32(bits))
	default:
		widen(t, wide[:], []uint16{uint16(bits)})
	}
	return float64(wide[0])
}
