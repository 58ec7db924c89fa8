package reduce

import (
	"unsafe"

	"dfccl/gocore/elem"
)

// Divide turns n bytes of integer sums into averages, as Fold would for that many sources.
func Divide(t elem.Type, sums unsafe.Pointer, n, sources int) {
	[...]func(unsafe.Pointer, int, int){
		elem.Int8: divide[int8, int64], elem.Uint8: divide[uint8, uint64], elem.Int16: divide[int16, int64], elem.Uint16: divide[uint16, uint64],
		elem.Int32: divide[int32, int64], elem.Uint32: divide[uint32, uint64], elem.Int64: divide[int64, int64], elem.Uint64: divide[uint64, uint64],
	}[t](sums, n/t.Size(), sources)
}

// divide widens, since the count need not fit in a T.
func divide[T, Wide integer](at unsafe.Pointer, count, by int) {
	sums := view[T](at, 0, count)
	for i, sum := range sums {
		sums[i] = T(Wide(sum) / Wide(by))
	}
}
