package main

// #include "core.h"
import "C"

import (
	"dfccl/gocore/comm"
	"dfccl/gocore/cuda"
	"dfccl/gocore/heap"
	"dfccl/gocore/share"
)

// Buffers cross as integers, since a bad one may be a small number, which Go must never hold as a pointer.

//export dfccl_core_share
func dfccl_core_share(buffer C.uintptr_t, lent C.int, message *C.char) (result C.int) {
	defer contain(&result, message)
	return status(share.Register(cuda.Ptr(buffer), lent != 0), message)
}

//export dfccl_core_deregister
func dfccl_core_deregister(buffer C.uintptr_t, released *C.int, message *C.char) (result C.int) {
	defer contain(&result, message)
	if released == nil {
		return status(null("released"), message)
	}
	if *released = 0; share.Deregister(cuda.Ptr(buffer)) {
		*released = 1
	}
	return C.DFCCL_OK
}

//export dfccl_core_alloc
func dfccl_core_alloc(bytes C.size_t, device C.int32_t, buffer *C.uintptr_t, message *C.char) (result C.int) {
	defer contain(&result, message)
	if buffer == nil {
		return status(null("buffer"), message)
	}
	if device == C.DFCCL_DEVICE_CURRENT {
		device = C.int32_t(comm.CurrentDevice())
	}
	if device == C.DFCCL_DEVICE_NONE {
		address, err := heap.Alloc(uint64(bytes))
		*buffer = C.uintptr_t(uintptr(address))
		return status(err, message)
	}
	address, err := share.Alloc(uint64(bytes), int(device))
	*buffer = C.uintptr_t(address)
	return status(err, message)
}

//export dfccl_core_free
func dfccl_core_free(buffer C.uintptr_t, message *C.char) (result C.int) {
	defer contain(&result, message)
	if buffer == 0 {
		return C.DFCCL_OK
	}
	if ours, err := heap.Free(uintptr(buffer)); ours {
		return status(err, message)
	}
	return status(share.Free(cuda.Ptr(buffer)), message)
}
