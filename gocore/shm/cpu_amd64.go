package shm

import (
	"sync/atomic"
	"unsafe"
)

// Publish stores a word after all earlier loads and stores. Unlike an atomic store, it does not
// wait for the cache line, so a later load may come first.
//
//go:noescape
func Publish(word *atomic.Uint64, value uint64)

// Publish32 is Publish for a shorter word.
//
//go:noescape
func Publish32(word *atomic.Uint32, value uint32)

// Prefetch starts to bring a cache line in.
//
//go:noescape
func Prefetch(at unsafe.Pointer)

// Claim starts to bring a cache line in, to be written.
//
//go:noescape
func Claim(at unsafe.Pointer)

// Pause is for a loop that polls. It leaves the core to its other thread for a moment.
func Pause()

// CPU tells processors apart. Where that cannot be done cheaply, all have one number.
func CPU() uint32 {
	if !hasRDTSCP {
		return 0
	}
	return rdtscp()
}

var hasRDTSCP = extendedFeatures()>>27&1 != 0

func rdtscp() uint32
func extendedFeatures() uint32
