//go:build !amd64

package host

import "sync/atomic"

func touch(word *atomic.Uint32) { word.Or(0) }
func peek(word *atomic.Uint32)  { word.Load() }
