//go:build !amd64

package shm

import (
	"sync/atomic"
	"unsafe"
)

// cpu_amd64.go describes these.

func Publish(word *atomic.Uint64, value uint64)   { word.Store(value) }
func Publish32(word *atomic.Uint32, value uint32) { word.Store(value) }
func Prefetch(unsafe.Pointer)                     {}
func Claim(unsafe.Pointer)                        {}
func Pause()                                      {}
func CPU() uint32                                 { return 0 }
