package reduce

import (
	"runtime"

	"golang.org/x/sys/cpu"

	"dfccl/gocore/elem"
)

// A kernelTable holds code addresses for runKernel, or zero where there is no
// kernel. It has a row for each type that elem.Lower can return.
type kernelTable [elem.Bool][elem.NumOps]uintptr

// The assembly files fill these in.
var avx2Kernels, avx512Kernels kernelTable

type level struct {
	name    string
	vector  int // In bytes.
	kernels *kernelTable
}

var (
	levels = supportedLevels()
	active = levels[len(levels)-1]
)

// supportedLevels lists the fastest last.
func supportedLevels() []level {
	all := []level{
		{"portable", 0, new(kernelTable)},
		{"avx2", 32, &avx2Kernels},
		{"avx512", 64, &avx512Kernels},
	}
	switch {
	case !cpu.X86.HasAVX2 || !cpu.X86.HasF16C:
		return all[:1]
	case !cpu.X86.HasAVX512F || !cpu.X86.HasAVX512BW:
		return all[:2]
	default:
		return all
	}
}

// Assembly cannot be preempted, so a kernel gets at most this many bytes of each
// buffer at a time. Otherwise a large fold would hold up the garbage collector,
// and every goroutine behind it.
const burst = 64 << 10

// MXCSR holds a thread's floating-point mode beside its sticky exception flags.
const (
	mxcsrFlags   = 0x3f
	mxcsrDefault = 0x1f80
)

// run overrides the thread's floating-point mode if it must. Go keeps the mode
// of a C thread that calls in, and such a thread may flush denormals
// (torch.set_flush_denormal, or any library linked with -ffast-math).
func (j *job) run(n int) {
	if j.t.IsFloat() && getMXCSR()&^mxcsrFlags != mxcsrDefault {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer setMXCSR(getMXCSR())
		setMXCSR(mxcsrDefault)
	}
	off := 0
	if kernel := active.kernels[j.t][j.op]; kernel != 0 {
		stride := active.vector
		if j.t.IsFloat() && j.t.Size() < 4 {
			stride = stride / 4 * j.t.Size()
		}
		for whole := n &^ (stride - 1); off < whole; {
			end := min(off+burst, whole)
			j.vectors(kernel, off, end)
			off = end
		}
	}
	if off < n {
		j.portable(off, n)
	}
}

// vectors is a real call so that its prologue can yield between bursts.
//
//go:noinline
func (j *job) vectors(kernel uintptr, off, end int) { runKernel(kernel, j, off, end) }

// runKernel folds the bytes in [off, end), which must fill a whole number of
// accumulator vectors.
//
//go:noescape
func runKernel(kernel uintptr, j *job, off, end int)

func getMXCSR() uint32

func setMXCSR(mode uint32)
