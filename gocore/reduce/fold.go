package reduce

import (
	"unsafe"

	"dfccl/gocore/elem"
)

// Fold reduces n bytes from each of srcs, in the order given, and writes the
// result to each of dsts.
//
// The caller passes a pair (t, op) that elem.Lower returned, a whole number of
// elements, and at least one source and one destination. scales has one entry
// per source for elem.PremulSum and is otherwise ignored. Pointers may have any
// alignment. A destination may equal a source, but not partly overlap one.
//
// Fold does not allocate and is safe for concurrent use.
func Fold(t elem.Type, op elem.Op, dsts, srcs []unsafe.Pointer, n int, scales []float64) {
	var j job // A literal would be built and then copied, which stalls on its own stores.
	j.t, j.op, j.dsts, j.srcs = t, op, dsts, srcs
	if op == elem.PremulSum {
		j.scales = scales[:len(srcs)] // The kernels check no bounds.
	} else if len(srcs) == 1 {
		scatter(dsts, 0, view[byte](srcs[0], 0, n))
		return
	}
	j.run(n)
}

// Level names the instruction set that Fold uses on this processor: "avx512",
// "avx2" or "portable".
func Level() string { return active.name }

// A job is read at an offset, in every source, before it is written there. That
// order is all that makes folding in place safe.
type job struct {
	t          elem.Type
	op         elem.Op
	dsts, srcs []unsafe.Pointer
	scales     []float64
}

// view may return a misaligned slice, which Go tolerates for elements that hold
// no pointers.
func view[T any](p unsafe.Pointer, off, count int) []T {
	return unsafe.Slice((*T)(unsafe.Add(p, off)), count)
}

func scatter[T any](dsts []unsafe.Pointer, off int, result []T) {
	for _, dst := range dsts {
		copy(view[T](dst, off, len(result)), result)
	}
}
