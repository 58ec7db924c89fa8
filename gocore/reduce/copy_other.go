//go:build !amd64

package reduce

import "unsafe"

// Copy moves n bytes between buffers that do not overlap.
func Copy(dst, src unsafe.Pointer, n int) { copy(view[byte](dst, 0, n), view[byte](src, 0, n)) }
