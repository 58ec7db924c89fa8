package share

import (
	"sync/atomic"
	"unsafe"

	"dfccl/gocore/cuda"
	"dfccl/gocore/plan"
)

// MaxWindows bounds the allocations that one rank shares in one communicator.
const MaxWindows = 256

// The states of a reader's word. Any greater value is the address at which it maps the allocation.
const (
	unasked = iota
	asked   // The owner may take this back,
	opening // but not this.
	refused
)

// window is one allocation in one communicator. The owner fills it in while every word is unasked.
type window struct {
	handle   cuda.Handle
	start    cuda.Ptr // With context, it serves a reader in the same process.
	context  cuda.Context
	recalled atomic.Bool
	readers  [plan.MaxSeats]atomic.Uint64
}

// desk is one rank's part of the shared memory.
type desk struct {
	mail    atomic.Uint64 // Counts what owners have asked of this rank, or recalled from it.
	used    atomic.Uint32 // No later window has ever been opened.
	windows [MaxWindows]window
}

// Bytes is how much shared memory a communicator needs.
func Bytes(size int) uint64 { return uint64(size) * uint64(unsafe.Sizeof(desk{})) }
