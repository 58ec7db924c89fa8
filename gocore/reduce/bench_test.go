package reduce

import (
	"bytes"
	"fmt"
	"testing"

	"dfccl/gocore/elem"
)

// benchmark reports throughput as the bytes read from all sources.
func benchmark(b *testing.B, typ elem.Type, op elem.Op, sources, n int) {
	eachLevel(func() {
		b.Run(fmt.Sprintf("%v/%v/%dx%dB/%s", typ, op, sources, n, Level()), func(b *testing.B) {
			r := newRand()
			srcs := make([][]byte, sources)
			for s := range srcs {
				for len(srcs[s]) < 4096 {
					srcs[s] = appendElement(srcs[s], typ, ordinary(r, typ))
				}
				srcs[s] = bytes.Repeat(srcs[s], n/4096+1)
			}
			to, from := pointers([][]byte{make([]byte, n)}), pointers(srcs)
			scales := randomScales(r, op, sources)
			b.SetBytes(int64(sources * n))
			for b.Loop() {
				Fold(typ, op, to, from, n, scales)
			}
		})
	})
}

func BenchmarkSizes(b *testing.B) {
	for _, typ := range []elem.Type{elem.Float32, elem.BFloat16, elem.Int64} {
		for _, n := range []int{8, 256, 256 << 10, 32 << 20} {
			benchmark(b, typ, elem.Sum, 2, n)
			benchmark(b, typ, elem.Sum, 8, n)
		}
	}
}

func BenchmarkPairs(b *testing.B) {
	for typ := range elem.Bool {
		for op := range elem.NumOps {
			if _, _, ok := elem.Lower(typ, op); ok {
				benchmark(b, typ, op, 2, 256<<10)
			}
		}
	}
}
