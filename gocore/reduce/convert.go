package reduce

import (
	"math"

	"dfccl/gocore/elem"
)

// A code is the bit pattern of a narrow float.
type code interface{ uint8 | uint16 }

// Fields of a float32.
const (
	fractionBits = 23
	exponentBias = 127
	signBit      = 0x8000_0000
	infinity     = 0x7f80_0000 // Also the exponent's mask.
)

func widen[T code](t elem.Type, out []float32, codes []T) {
	out = out[:len(codes)]
	switch t {
	case elem.BFloat16:
		for i, c := range codes {
			out[i] = math.Float32frombits(uint32(c) << 16)
		}
	case elem.Float16:
		for i, c := range codes {
			out[i] = fromFloat16(uint32(c))
		}
	case elem.Float8E5M2:
		for i, c := range codes {
			out[i] = fromFloat16(uint32(c) << 8)
		}
	default:
		for i, c := range codes {
			out[i] = fromFloat16(e4m3AsFloat16(uint8(c))) * 256
		}
	}
}

func fromFloat16(c uint32) float32 {
	bits := c & 0x7fff << 13
	switch c & 0x7c00 {
	case 0:
		bits = math.Float32bits(float32(c&0x3ff) * 0x1p-24)
	case 0x7c00:
		bits |= infinity
	default:
		bits += (exponentBias - 15) << fractionBits
	}
	return math.Float32frombits(bits | c&0x8000<<16)
}

// e4m3AsFloat16 returns the float16 that is worth c/256. Sign extension leaves a
// copy of the sign in the top exponent bit. Adding one to c flips that copy only
// if c is NaN, so the exclusive or clears the bit for a number and sets it for
// NaN.
func e4m3AsFloat16(c uint8) uint32 {
	h := uint16(int8(c)) << 7
	return uint32(h ^ (h+0x80)&0x4000)
}

func narrow[T code](t elem.Type, out []T, acc []float32) {
	out = out[:len(acc)]
	switch t {
	case elem.BFloat16:
		for i, a := range acc {
			bits := math.Float32bits(a)
			out[i] = T((bits + 0x7fff + bits>>16&1) >> 16)
		}
	case elem.Float16:
		for i, a := range acc {
			out[i] = T(roundMagnitude(a, 10, -14, 65536) | sign(a)<<15)
		}
	case elem.Float8E5M2:
		for i, a := range acc {
			c := roundMagnitude(a, 2, -14, 57344)
			if math.Float32bits(a)&^signBit == infinity {
				c = 0x7c
			}
			out[i] = T(c | sign(a)<<7)
		}
	default:
		for i, a := range acc {
			out[i] = T(roundMagnitude(a, 3, -6, 448) | sign(a)<<7)
		}
	}
	for i, a := range acc {
		if isNaN(a) {
			out[i] = ^T(0) >> 1
		}
	}
}

func sign(a float32) uint32 { return math.Float32bits(a) >> 31 }

// roundMagnitude returns the code of min(|a|, limit) in a format with the given
// fraction width and smallest normal exponent.
//
// The adder does the rounding. The anchor is the power of two whose last place
// is the format's spacing around a, so adding it leaves the rounded significand
// in the sum's low bits. A carry out of the significand lands in the exponent.
func roundMagnitude(a float32, fraction, minExponent int, limit float32) uint32 {
	dropped := uint32(fractionBits - fraction)
	minNormal := uint32(exponentBias+minExponent) << fractionBits
	magnitude := min(math.Float32bits(a)&^signBit, math.Float32bits(limit))
	exponent := max(magnitude&infinity, minNormal)
	anchor := exponent + dropped<<fractionBits
	sum := math.Float32frombits(magnitude) + math.Float32frombits(anchor)
	return math.Float32bits(sum) - anchor + (exponent-minNormal)>>dropped
}
