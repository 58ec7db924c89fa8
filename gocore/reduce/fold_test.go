package reduce

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"dfccl/gocore/elem"
)

func eachPair(t *testing.T, f func(t *testing.T, typ elem.Type, op elem.Op)) {
	for typ := range elem.Bool {
		for op := range elem.NumOps {
			if _, _, ok := elem.Lower(typ, op); ok {
				t.Run(typ.String()+"/"+op.String(), func(t *testing.T) { f(t, typ, op) })
			}
		}
	}
}

// eachLevel changes a global, so no test here may be parallel.
func eachLevel(f func()) {
	defer func(best level) { active = best }(active)
	for _, active = range levels {
		f()
	}
}

func pointers(bufs [][]byte) []unsafe.Pointer {
	ps := make([]unsafe.Pointer, len(bufs))
	for i, b := range bufs {
		ps[i] = unsafe.Pointer(unsafe.SliceData(b))
	}
	return ps
}

func requireSame(t *testing.T, typ elem.Type, want, got []byte) {
	t.Helper()
	if bytes.Equal(want, got) {
		return
	}
	for off, size := 0, typ.Size(); off < len(want); off += size {
		require.Equal(t, want[off:off+size], got[off:off+size], "%s: element %d of %d", Level(), off/size, len(want)/size)
	}
}

func checkFold(t *testing.T, typ elem.Type, op elem.Op, srcs [][]byte, scales []float64) {
	t.Helper()
	want := reference(typ, op, srcs, scales)
	eachLevel(func() {
		got := make([]byte, len(want))
		Fold(typ, op, pointers([][]byte{got}), pointers(srcs), len(want), scales)
		requireSame(t, typ, want, got)
	})
}

// specials returns both signs of zero, the extreme denormals and normals,
// infinity and NaNs. As integers they include the limits of the range.
func specials(typ elem.Type) []uint64 {
	sign := uint64(1) << (8*typ.Size() - 1)
	fraction := map[elem.Type]int{
		elem.Float32: 23, elem.Float64: 52, elem.Float16: 10,
		elem.BFloat16: 7, elem.Float8E4M3: 3, elem.Float8E5M2: 2,
	}
	normal := uint64(1) << fraction[typ]
	inf := sign - normal
	values := []uint64{0, 1, 3, normal - 1, normal, sign/2 - normal, sign / 2, inf - 1, inf, inf + 1, inf + normal/2, sign - 1}
	for _, v := range slices.Clone(values) {
		values = append(values, v|sign)
	}
	return values
}

// ordinary returns a float near one, where rounding and order show, or an odd
// integer, since even factors soon wrap a product to zero.
func ordinary(r *rand.Rand, typ elem.Type) uint64 {
	switch v := 2 * r.NormFloat64(); {
	case typ == elem.Float64:
		return math.Float64bits(v)
	case typ == elem.Float32:
		return uint64(math.Float32bits(float32(v)))
	case typ.IsFloat():
		return formats[typ].encode(float32(v))
	default:
		return r.Uint64() | 1
	}
}

// randomSources thins out the unusual values as sources are added, so that most
// results are still numbers.
func randomSources(r *rand.Rand, typ elem.Type, sources, count int) [][]byte {
	special := specials(typ)
	srcs := make([][]byte, sources)
	for s := range srcs {
		for range count {
			bits := ordinary(r, typ)
			switch r.IntN(4 * sources) {
			case 0:
				bits = special[r.IntN(len(special))]
			case 1:
				bits = r.Uint64()
			}
			srcs[s] = appendElement(srcs[s], typ, bits)
		}
	}
	return srcs
}

func randomScales(r *rand.Rand, op elem.Op, sources int) (scales []float64) {
	for op == elem.PremulSum && len(scales) < sources {
		scales = append(scales, r.NormFloat64()*[]float64{1, 300}[r.IntN(2)])
	}
	return scales
}

func newRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func TestShapes(t *testing.T) {
	const guard = 64
	shapes := []struct{ sources, dests, count int }{
		{1, 1, 0}, {2, 1, 0}, {2, 1, 1}, {3, 2, 2}, {2, 1, 7}, {2, 2, 8}, {4, 1, 17}, {5, 3, 31},
		{2, 1, 32}, {3, 1, 33}, {8, 8, 64}, {1, 3, 101}, {7, 2, 255}, {2, 1, 256}, {3, 3, 709}, {64, 64, 67},
	}
	eachPair(t, func(t *testing.T, typ elem.Type, op elem.Op) {
		r := newRand()
		for _, shape := range shapes {
			inputs := randomSources(r, typ, shape.sources, shape.count)
			scales := randomScales(r, op, shape.sources)
			want := reference(typ, op, inputs, scales)
			n := len(want)
			eachLevel(func() {
				// One arena holds every buffer, so one comparison also covers
				// the gaps and the sources that must not change.
				arena := bytes.Repeat([]byte{0xa5}, guard+(shape.sources+shape.dests)*(n+2*guard))
				next := 0
				place := func() int {
					at := next + guard + r.IntN(guard)
					next = at + n
					return at
				}
				var srcs, dsts [][]byte
				var srcAt []int
				for _, input := range inputs {
					at := place()
					copy(arena[at:], input)
					srcs, srcAt = append(srcs, arena[at:]), append(srcAt, at)
				}
				expected := slices.Clone(arena)
				for range shape.dests {
					at := place()
					if r.IntN(2) == 0 {
						at = srcAt[r.IntN(len(srcAt))]
					}
					copy(expected[at:], want)
					dsts = append(dsts, arena[at:])
				}
				Fold(typ, op, pointers(dsts), pointers(srcs), n, scales)
				for _, dst := range dsts {
					requireSame(t, typ, want, dst[:n])
				}
				require.True(t, bytes.Equal(expected, arena), "%s: stray write with %+v", Level(), shape)
			})
		}
	})
}

// combinations returns sources that hold every ordered choice of values.
func combinations(typ elem.Type, values []uint64, sources int) [][]byte {
	srcs := make([][]byte, sources)
	for i := range int(math.Pow(float64(len(values)), float64(sources))) {
		for s := range srcs {
			srcs[s] = appendElement(srcs[s], typ, values[i%len(values)])
			i /= len(values)
		}
	}
	return srcs
}

func TestSpecialValues(t *testing.T) {
	eachPair(t, func(t *testing.T, typ elem.Type, op elem.Op) {
		checkFold(t, typ, op, combinations(typ, specials(typ), 2), randomScales(newRand(), op, 2))
		if typ.IsFloat() {
			checkFold(t, typ, op, combinations(typ, specials(typ), 3), randomScales(newRand(), op, 3))
		}
	})
}

func TestLargeInPlace(t *testing.T) {
	for _, typ := range []elem.Type{elem.Float32, elem.BFloat16, elem.Int64} {
		srcs := randomSources(newRand(), typ, 2, 150_008/typ.Size())
		want := reference(typ, elem.Sum, srcs, nil)
		eachLevel(func() {
			got := slices.Clone(srcs[1])
			ps := pointers([][]byte{srcs[0], got})
			Fold(typ, elem.Sum, ps[1:], ps, len(want), nil)
			requireSame(t, typ, want, got)
		})
	}
}

func TestConcurrentCalls(t *testing.T) {
	srcs := randomSources(newRand(), elem.Float16, 3, 1001)
	want := reference(elem.Float16, elem.Avg, srcs, nil)
	var results [4][2002]byte
	var wg sync.WaitGroup
	for i := range results {
		wg.Go(func() {
			for range 100 {
				Fold(elem.Float16, elem.Avg, pointers([][]byte{results[i][:]}), pointers(srcs), len(want), nil)
			}
		})
	}
	wg.Wait()
	for i := range results {
		requireSame(t, elem.Float16, want, results[i][:])
	}
}

func TestArgumentsStayOnTheStack(t *testing.T) {
	buf := unsafe.Pointer(new([1000]byte))
	eachPair(t, func(t *testing.T, typ elem.Type, op elem.Op) {
		require.Zero(t, testing.AllocsPerRun(5, func() {
			Fold(typ, op, []unsafe.Pointer{buf}, []unsafe.Pointer{buf, buf}, 1000, []float64{1, 2})
		}))
	})
}
