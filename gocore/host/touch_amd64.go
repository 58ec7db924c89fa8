package host

import "sync/atomic"

// An earlier operation may be using the word that these probe. That is harmless, so they
// are in assembly, where the race detector does not look.

// touch writes a word without changing it.
//
//go:noescape
func touch(word *atomic.Uint32)

//go:noescape
func peek(word *atomic.Uint32)
