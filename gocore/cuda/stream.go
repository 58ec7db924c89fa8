package cuda

/*
#cgo noescape dfcu_launch
#cgo nocallback dfcu_launch
#include <stdlib.h>
#include "calls.h"
*/
import "C"

import (
	"fmt"
	"unsafe"
)

// Stream is a CUstream. 0 is the legacy default stream.
type Stream uintptr

// Function is a loaded kernel, valid only in the context that loaded it.
type Function uintptr

// Module is a loaded image. It stays for the life of the context.
type Module uintptr

// Load takes a cubin or PTX. It waits for every resident kernel.
func (c Context) Load(image []byte) (Module, error) {
	// The driver takes no length and expects an aligned image, which embedded data is not.
	cImage := C.CString(string(image))
	defer C.free(unsafe.Pointer(cImage))
	return value[Module](C.dfcu_load(c.handle, unsafe.Pointer(cImage)))
}

// Function finds a kernel and loads it fully, so that its first launch waits for nothing.
func (c Context) Function(m Module, name string) (Function, error) {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	f, err := value[Function](C.dfcu_function(c.handle, C.CUmodule(m), cName))
	if err != nil {
		return 0, fmt.Errorf("loading kernel %s: %w", name, err)
	}
	return f, nil
}

// Launch enqueues a kernel that takes one struct by value. The struct is copied
// before Launch returns, and the Go object around it must hold no Go pointers.
//
// With overlap, which is for compute capability 9.0 and later, the kernel may
// start before the one ahead of it has ended. It must then execute
// griddepcontrol.wait before it touches anything that earlier work does.
func (c Context) Launch(f Function, blocks, threads int, s Stream, arg unsafe.Pointer, overlap bool) error {
	return check(C.dfcu_launch(c.handle, C.CUfunction(f), C.uint(blocks), C.uint(threads),
		C.CUstream(s), arg, C.bool(overlap)))
}

// NewStream makes a stream of the highest priority that does not synchronise with
// the legacy stream. It lasts as long as the context.
func (c Context) NewStream() (Stream, error) {
	return value[Stream](C.dfcu_new_stream(c.handle))
}

// SyncStream waits for the work on s, and cannot be interrupted.
func (c Context) SyncStream(s Stream) error {
	return check(C.dfcu_sync_stream(c.handle, C.CUstream(s)))
}

// StreamID returns a number that no other stream has had, as it may have had the handle.
func (c Context) StreamID(s Stream) (uint64, error) {
	return value[uint64](C.dfcu_stream_id(c.handle, C.CUstream(s)))
}

// StreamIdle reports whether all work on s has ended. It must not be asked of a
// stream that is capturing: that ruins the capture.
func (c Context) StreamIdle(s Stream) (bool, error) {
	r := C.dfcu_query_stream(c.handle, C.CUstream(s))
	if r.code == C.CUDA_ERROR_NOT_READY {
		return false, nil
	}
	return r.code == C.CUDA_SUCCESS, check(r)
}

// WaitValue holds s, with no kernel, until a word of device memory is at least value.
// It also holds the streams that share a hardware queue with s.
func (c Context) WaitValue(s Stream, word Ptr, value uint64) error {
	return check(C.dfcu_wait_value(c.handle, C.CUstream(s), C.CUdeviceptr(word), C.uint64_t(value)))
}

// Sync waits for every stream of the context. If one is capturing, Sync fails and
// ruins the capture.
func (c Context) Sync() error { return check(C.dfcu_sync(c.handle)) }
