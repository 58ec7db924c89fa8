package reduce

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// leastString is the shortest copy that repays the start of a string move.
const leastString = 1024

// fastStrings leaves out AMD before Zen 5, where some alignments make a string move crawl.
var fastStrings = func() bool {
	const amd, zen5 = 0x68747541, 0x1a // "Auth"
	_, vendor := cpuid(0)
	version, _ := cpuid(1)
	return cpu.X86.HasERMS && (vendor != amd || version>>8&0xf+version>>20&0xff >= zen5)
}()

// Copy moves n bytes between buffers that do not overlap. Unlike vector stores, a string move
// does not fetch the lines that it overwrites, from memory or from a peer's cache.
func Copy(dst, src unsafe.Pointer, n int) {
	if n < leastString || !fastStrings {
		copy(view[byte](dst, 0, n), view[byte](src, 0, n))
		return
	}
	for off := 0; off < n; off += 4 * burst {
		copyBurst(unsafe.Add(dst, off), unsafe.Add(src, off), min(4*burst, n-off))
	}
}

// copyBurst is a real call for the reason that vectors is.
//
//go:noinline
func copyBurst(dst, src unsafe.Pointer, n int) { moveString(dst, src, n) }

//go:noescape
func moveString(dst, src unsafe.Pointer, n int)

func cpuid(leaf uint32) (a, b uint32)
