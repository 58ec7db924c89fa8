package reduce

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"unsafe"
)

func TestCopyWritesOnlyItsBytes(t *testing.T) {
	source := make([]byte, 600_100)
	_, _ = rand.NewChaCha8([32]byte{}).Read(source) // It never fails.
	for _, n := range []int{0, 1, 1023, 1024, 4099, 256 << 10, 600_001} {
		for _, skew := range []int{0, 1, 63} {
			got, want := make([]byte, n+128), make([]byte, n+128)
			copy(want[skew:], source[3:3+n])
			if Copy(unsafe.Pointer(&got[skew]), unsafe.Pointer(&source[3]), n); !bytes.Equal(got, want) {
				t.Errorf("%d bytes to offset %d went wrong", n, skew)
			}
		}
	}
}
