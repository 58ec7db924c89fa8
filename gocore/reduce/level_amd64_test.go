package reduce

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"dfccl/gocore/elem"
)

// A missing kernel would give the right result, slowly.
func TestKernelTablesAreFull(t *testing.T) {
	eachPair(t, func(t *testing.T, typ elem.Type, op elem.Op) {
		want := typ.IsFloat() || op != elem.Avg && op != elem.PremulSum
		require.Equal(t, want, avx2Kernels[typ][op] != 0)
		require.Equal(t, want, avx512Kernels[typ][op] != 0)
	})
}

func TestCallersFloatModeIsIgnoredAndKept(t *testing.T) {
	const flushToZero, roundUp, denormalsAreZero = 0x8000, 0x4000, 0x40
	const mode = mxcsrDefault | flushToZero | roundUp | denormalsAreZero
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	srcs := combinations(elem.Float32, specials(elem.Float32), 2)
	want := reference(elem.Float32, elem.Sum, srcs, nil)
	eachLevel(func() {
		got := make([]byte, len(want))
		to, from := pointers([][]byte{got}), pointers(srcs)
		setMXCSR(mode)
		Fold(elem.Float32, elem.Sum, to, from, len(want), nil)
		after := getMXCSR()
		setMXCSR(mxcsrDefault)
		require.EqualValues(t, mode, after)
		requireSame(t, elem.Float32, want, got)
	})
}
