package reduce

import (
	"encoding/binary"
	"math"
	"sort"

	"dfccl/gocore/elem"
)

// The reference works on one element at a time, held as its bits, and shares
// nothing with the code under test.

// A format lists the magnitudes of a narrow float, indexed by code.
type format struct {
	finite      []float64
	beyond      float64 // What the next code would be worth if it were finite.
	sign        uint64
	hasInfinity bool
	saturates   bool
}

var formats = map[elem.Type]*format{
	elem.Float16:    newFormat(5, 10, 0x7c00, true, false),
	elem.BFloat16:   newFormat(8, 7, 0x7f80, true, false),
	elem.Float8E4M3: newFormat(4, 3, 0x7f, false, true),
	elem.Float8E5M2: newFormat(5, 2, 0x7c, true, true),
}

func newFormat(exponent, fraction, finite int, hasInfinity, saturates bool) *format {
	bias := 1<<(exponent-1) - 1
	values := make([]float64, finite+1)
	for c := range values {
		e, significand := c>>fraction, c%(1<<fraction)
		if e > 0 {
			significand += 1 << fraction
		}
		values[c] = math.Ldexp(float64(significand), max(e, 1)-bias-fraction)
	}
	return &format{values[:finite], values[finite], 1 << (exponent + fraction), hasInfinity, saturates}
}

func (f *format) decode(c uint64) float32 {
	v := math.NaN()
	if m := int(c &^ f.sign); m < len(f.finite) {
		v = f.finite[m]
	} else if m == len(f.finite) && f.hasInfinity {
		v = math.Inf(1)
	}
	if c&f.sign != 0 {
		v = -v
	}
	return float32(v)
}

func (f *format) encode(a float32) uint64 {
	v := math.Abs(float64(a))
	if math.IsNaN(v) {
		return f.sign - 1
	}
	c := sort.SearchFloat64s(f.finite, v)
	above := f.beyond
	if c < len(f.finite) {
		above = f.finite[c]
	}
	if c > 0 {
		if middle := (f.finite[c-1] + above) / 2; v < middle || v == middle && c%2 == 1 {
			c--
		}
	}
	if staysInfinite := f.hasInfinity && math.IsInf(v, 0); f.saturates && !staysInfinite {
		c = min(c, len(f.finite)-1)
	}
	if math.Signbit(float64(a)) {
		return uint64(c) | f.sign
	}
	return uint64(c)
}

func reference(t elem.Type, op elem.Op, srcs [][]byte, scales []float64) []byte {
	size := t.Size()
	out := make([]byte, 0, len(srcs[0]))
	xs := make([]uint64, len(srcs))
	for off := 0; off < len(srcs[0]); off += size {
		for s, src := range srcs {
			var word [8]byte
			copy(word[:], src[off:off+size])
			xs[s] = binary.LittleEndian.Uint64(word[:])
		}
		out = appendElement(out, t, referenceElement(t, op, xs, scales))
	}
	return out
}

func appendElement(b []byte, t elem.Type, bits uint64) []byte {
	return binary.LittleEndian.AppendUint64(b, bits)[:len(b)+t.Size()]
}

func referenceElement(t elem.Type, op elem.Op, xs []uint64, scales []float64) uint64 {
	picks := op == elem.Min || op == elem.Max
	switch {
	case len(xs) == 1 && op != elem.PremulSum:
		return xs[0]
	case !t.IsFloat():
		return referenceInteger(t, op, xs, scales)
	case t == elem.Float64:
		a := referenceFloat(op, xs, scales, math.Float64frombits)
		if math.IsNaN(a) && !picks {
			return math.MaxInt64
		}
		return math.Float64bits(a)
	case t == elem.Float32:
		a := referenceFloat(op, xs, scales, func(x uint64) float32 { return math.Float32frombits(uint32(x)) })
		if math.IsNaN(float64(a)) && !picks {
			return math.MaxInt32
		}
		return uint64(math.Float32bits(a))
	default:
		f := formats[t]
		return f.encode(referenceFloat(op, xs, scales, f.decode))
	}
}

func referenceFloat[T float32 | float64](op elem.Op, xs []uint64, scales []float64, decode func(uint64) T) T {
	var acc T
	for s, bits := range xs {
		x := decode(bits)
		if op == elem.PremulSum {
			x = T(x * T(scales[s]))
		}
		switch {
		case s == 0:
			acc = x
		case op == elem.Prod:
			acc *= x
		case op != elem.Min && op != elem.Max:
			acc += x
		case math.IsNaN(float64(x)), op == elem.Min && x < acc, op == elem.Max && x > acc:
			acc = x
		}
	}
	if op == elem.Avg {
		acc /= T(len(xs))
	}
	return acc
}

// referenceInteger leaves the wrapping to whoever truncates its result.
func referenceInteger(t elem.Type, op elem.Op, xs []uint64, scales []float64) (acc uint64) {
	if op == elem.PremulSum {
		for s, x := range xs {
			acc += x * uint64(int64(scales[s]))
		}
		return acc
	}
	signed := t == elem.Int8 || t == elem.Int16 || t == elem.Int32 || t == elem.Int64
	spare := 64 - 8*t.Size()
	extend := func(x uint64) int64 { return int64(x<<spare) >> spare }
	less := func(a, b uint64) bool { return signed && extend(a) < extend(b) || !signed && a < b }
	acc = xs[0]
	for _, x := range xs[1:] {
		switch {
		case op == elem.Sum, op == elem.Avg:
			acc += x
		case op == elem.Prod:
			acc *= x
		case op == elem.And:
			acc &= x
		case op == elem.Or:
			acc |= x
		case op == elem.Xor:
			acc ^= x
		case op == elem.Min && less(x, acc), op == elem.Max && less(acc, x):
			acc = x
		}
	}
	switch {
	case op != elem.Avg:
		return acc
	case signed:
		return uint64(extend(acc) / int64(len(xs)))
	default:
		return acc << spare >> spare / uint64(len(xs))
	}
}
