package heap

import (
	"math/bits"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// leastView costs only addresses, and spares a small heap from being mapped again and again.
const leastView = 64 << 20

// View is another process's heap, which this one can only read.
type View struct {
	file *os.File

	mu sync.Mutex
	// Each is at least twice the last. An operation may still be reading through an earlier one.
	mappings [][]byte
}

// NewView takes over the file.
func NewView(file *os.File) *View { return &View{file: file} }

// Reach returns a mapping of at least the first bytes of the heap, which lasts until Close. It
// returns nil if the kernel refuses.
func (v *View) Reach(bytes uint64) (start unsafe.Pointer, length uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.mappings) == 0 || uint64(len(v.mappings[len(v.mappings)-1])) < bytes {
		mapped, err := unix.Mmap(int(v.file.Fd()), 0, 1<<bits.Len64(max(bytes, leastView)-1), unix.PROT_READ, unix.MAP_SHARED)
		if err != nil {
			return nil, 0
		}
		// Dumping it would fill its holes. Neither refusal would make a result wrong.
		_, _ = unix.Madvise(mapped, unix.MADV_DONTFORK), unix.Madvise(mapped, unix.MADV_DONTDUMP)
		v.mappings = append(v.mappings, mapped)
	}
	latest := v.mappings[len(v.mappings)-1]
	return unsafe.Pointer(&latest[0]), uint64(len(latest))
}

// Close unmaps the heap. Nobody may be using the view.
func (v *View) Close() {
	for _, mapped := range v.mappings {
		_ = unix.Munmap(mapped) // Fails only for a range that Mmap did not return.
	}
	_ = v.file.Close()
}
