package reduce

import (
	"math"
	"unsafe"

	"dfccl/gocore/elem"
)

// block is the number of elements accumulated at a time. Accumulators live on
// the stack and are zeroed on every call, so a larger block slows small calls.
const block = 32

type integer interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64
}

type float interface{ float32 | float64 }

// portable folds the bytes in [off, end). It and its helpers branch with
// switches because an indirect call would move their arguments to the heap.
func (j *job) portable(off, end int) {
	switch j.t {
	case elem.Float32:
		foldFloats(j, off, end, math.Float32frombits(math.MaxInt32))
	case elem.Float64:
		foldFloats(j, off, end, math.Float64frombits(math.MaxInt64))
	case elem.Float16, elem.BFloat16:
		foldNarrow[uint16](j, off, end)
	case elem.Float8E4M3, elem.Float8E5M2:
		foldNarrow[uint8](j, off, end)
	case elem.Int8:
		foldIntegers[int8](j, off, end)
	case elem.Uint8:
		foldIntegers[uint8](j, off, end)
	case elem.Int16:
		foldIntegers[int16](j, off, end)
	case elem.Uint16:
		foldIntegers[uint16](j, off, end)
	case elem.Int32:
		foldIntegers[int32](j, off, end)
	case elem.Uint32:
		foldIntegers[uint32](j, off, end)
	case elem.Int64:
		foldIntegers[int64](j, off, end)
	case elem.Uint64:
		foldIntegers[uint64](j, off, end)
	default:
		panic("reduce: type not lowered: " + j.t.String())
	}
}

func foldIntegers[T integer](j *job, off, end int) {
	var buf [block]T
	for size := int(unsafe.Sizeof(buf[0])); off < end; off += block * size {
		acc := buf[:min(block, (end-off)/size)]
		copy(acc, view[T](j.srcs[0], off, len(acc)))
		if j.op == elem.PremulSum {
			scale := T(int64(j.scales[0]))
			for i := range acc {
				acc[i] *= scale
			}
		}
		for s := 1; s < len(j.srcs); s++ {
			combineIntegers(j, s, acc, view[T](j.srcs[s], off, len(acc)))
		}
		average(j, acc)
		scatter(j.dsts, off, acc)
	}
}

func foldFloats[T float](j *job, off, end int, nan T) {
	var buf [block]T
	for size := int(unsafe.Sizeof(buf[0])); off < end; off += block * size {
		acc := buf[:min(block, (end-off)/size)]
		copy(acc, view[T](j.srcs[0], off, len(acc)))
		premultiply(j, acc)
		for s := 1; s < len(j.srcs); s++ {
			combineFloats(j, s, acc, view[T](j.srcs[s], off, len(acc)))
		}
		average(j, acc)
		if j.op != elem.Min && j.op != elem.Max {
			for i, a := range acc {
				if isNaN(a) {
					acc[i] = nan
				}
			}
		}
		scatter(j.dsts, off, acc)
	}
}

func foldNarrow[T code](j *job, off, end int) {
	var buf, wide [block]float32
	var out [block]T
	for size := int(unsafe.Sizeof(out[0])); off < end; off += block * size {
		acc := buf[:min(block, (end-off)/size)]
		widen(j.t, acc, view[T](j.srcs[0], off, len(acc)))
		premultiply(j, acc)
		for s := 1; s < len(j.srcs); s++ {
			widen(j.t, wide[:], view[T](j.srcs[s], off, len(acc)))
			combineFloats(j, s, acc, wide[:len(acc)])
		}
		average(j, acc)
		narrow(j.t, out[:], acc)
		scatter(j.dsts, off, out[:len(acc)])
	}
}

func combineIntegers[T integer](j *job, s int, acc, xs []T) {
	acc = acc[:len(xs)]
	switch j.op {
	case elem.PremulSum:
		scale := T(int64(j.scales[s]))
		for i, x := range xs {
			acc[i] += x * scale
		}
	case elem.Prod:
		for i, x := range xs {
			acc[i] *= x
		}
	case elem.Min:
		for i, x := range xs {
			acc[i] = min(acc[i], x)
		}
	case elem.Max:
		for i, x := range xs {
			acc[i] = max(acc[i], x)
		}
	case elem.And:
		for i, x := range xs {
			acc[i] &= x
		}
	case elem.Or:
		for i, x := range xs {
			acc[i] |= x
		}
	case elem.Xor:
		for i, x := range xs {
			acc[i] ^= x
		}
	default:
		for i, x := range xs {
			acc[i] += x
		}
	}
}

// combineFloats takes in xs, which came from source s.
func combineFloats[T float](j *job, s int, acc, xs []T) {
	acc = acc[:len(xs)]
	switch j.op {
	case elem.Prod:
		for i, x := range xs {
			acc[i] *= x
		}
	case elem.Min: // The built-in min and max would order -0 before +0.
		for i, x := range xs {
			if x < acc[i] || isNaN(x) {
				acc[i] = x
			}
		}
	case elem.Max:
		for i, x := range xs {
			if x > acc[i] || isNaN(x) {
				acc[i] = x
			}
		}
	case elem.PremulSum:
		scale := T(j.scales[s])
		for i, x := range xs {
			acc[i] += T(x * scale) // The conversion forbids a fused multiply-add.
		}
	default:
		for i, x := range xs {
			acc[i] += x
		}
	}
}

func premultiply[T float](j *job, acc []T) {
	if j.op == elem.PremulSum {
		scale := T(j.scales[0])
		for i := range acc {
			acc[i] *= scale
		}
	}
}

func average[T integer | float](j *job, acc []T) {
	if j.op == elem.Avg {
		count := T(len(j.srcs))
		for i := range acc {
			acc[i] /= count
		}
	}
}

func isNaN[T float](x T) bool { return x != x }
