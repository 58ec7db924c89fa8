//go:build unix

package reduce

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"dfccl/gocore/elem"
)

// Guard bytes cannot show a stray read. Here one faults.
func TestStaysBetweenProtectedPages(t *testing.T) {
	size := os.Getpagesize()
	mem, err := unix.Mmap(-1, 0, 3*size, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(mem)) })
	page := mem[size : 2*size]
	require.NoError(t, unix.Mprotect(page, unix.PROT_READ|unix.PROT_WRITE))

	eachPair(t, func(_ *testing.T, typ elem.Type, op elem.Op) {
		eachLevel(func() {
			for n := typ.Size(); n <= 330; n += typ.Size() {
				ps := pointers([][]byte{page[:n], page[size-n:]})
				Fold(typ, op, ps, ps, n, []float64{1, 1})
			}
		})
	})
}
