package reduce

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"dfccl/gocore/elem"
)

func everyCode(typ elem.Type) []uint64 {
	codes := make([]uint64, 1<<(8*typ.Size()))
	for c := range codes {
		codes[c] = uint64(c)
	}
	return codes
}

func TestReferenceFormats(t *testing.T) {
	inf := float32(math.Inf(1))
	for _, c := range []struct {
		typ   elem.Type
		value float32
		code  uint64
	}{
		{elem.Float16, 1, 0x3c00}, {elem.Float16, 65519, 0x7bff}, {elem.Float16, 65520, 0x7c00},
		{elem.Float16, 0x1p-24, 1}, {elem.Float16, 0x1p-25, 0}, {elem.Float16, 0x3p-25, 2},
		{elem.BFloat16, -1, 0xbf80}, {elem.BFloat16, math.MaxFloat32, 0x7f80},
		{elem.Float8E4M3, 1, 0x38}, {elem.Float8E4M3, 448, 0x7e}, {elem.Float8E4M3, -inf, 0xfe},
		{elem.Float8E5M2, 1, 0x3c}, {elem.Float8E5M2, 1e30, 0x7b}, {elem.Float8E5M2, -inf, 0xfc},
	} {
		require.Equal(t, c.code, formats[c.typ].encode(c.value), "%v of %v", c.typ, c.value)
	}
}

func TestEveryFloat8Pair(t *testing.T) {
	for _, typ := range []elem.Type{elem.Float8E4M3, elem.Float8E5M2} {
		srcs := combinations(typ, everyCode(typ), 2)
		for op := range elem.And {
			t.Run(typ.String()+"/"+op.String(), func(t *testing.T) {
				checkFold(t, typ, op, srcs, randomScales(newRand(), op, 2))
			})
		}
	}
}

// Scaling every code by one exercises both conversions alone. The other scales
// reach overflow and the denormals.
func TestEveryCode(t *testing.T) {
	for typ := range formats {
		t.Run(typ.String(), func(t *testing.T) {
			srcs := combinations(typ, everyCode(typ), 1)
			for _, scale := range []float64{1, 0.5, -1.5, 1e30, 1e-30, math.Inf(1)} {
				checkFold(t, typ, elem.PremulSum, srcs, []float64{scale})
			}
		})
	}
}

// Averaging each code with its successor lands on every tie. Uneven weights
// land just to either side.
func TestEveryTie(t *testing.T) {
	for typ := range formats {
		t.Run(typ.String(), func(t *testing.T) {
			codes := combinations(typ, everyCode(typ), 1)[0]
			srcs := [][]byte{codes[:len(codes)-typ.Size()], codes[typ.Size():]}
			for _, second := range []float64{0.5, 0.5 + 0x1p-23, 0.5 - 0x1p-23} {
				checkFold(t, typ, elem.PremulSum, srcs, []float64{0.5, second})
			}
		})
	}
}
