package cuda

// #include "calls.h"
import "C"

import "unsafe"

// Ptr is an address in CUDA's unified address space.
type Ptr uint64

// Alloc returns device memory with undefined contents.
func (c Context) Alloc(n uint64) (Ptr, error) {
	return value[Ptr](C.dfcu_alloc(c.handle, C.size_t(n)))
}

// Free waits for every resident kernel, and blocks other threads' launches meanwhile.
func (c Context) Free(p Ptr) error { return check(C.dfcu_free(c.handle, C.CUdeviceptr(p))) }

// Zero only enqueues its work on s.
func (c Context) Zero(p Ptr, n uint64, s Stream) error {
	if n == 0 {
		return nil
	}
	return check(C.dfcu_zero(c.handle, C.CUdeviceptr(p), C.size_t(n), C.CUstream(s)))
}

// Upload copies in the order of s, which must not be capturing, and waits for s.
func (c Context) Upload(dst Ptr, src []byte, s Stream) error {
	if len(src) == 0 {
		return c.SyncStream(s)
	}
	return check(C.dfcu_upload(c.handle, C.CUdeviceptr(dst), first(src), C.size_t(len(src)), C.CUstream(s)))
}

// Download copies in the order of s, which must not be capturing, and waits for s.
func (c Context) Download(dst []byte, src Ptr, s Stream) error {
	if len(dst) == 0 {
		return c.SyncStream(s)
	}
	return check(C.dfcu_download(c.handle, first(dst), C.CUdeviceptr(src), C.size_t(len(dst)), C.CUstream(s)))
}

// Pin lets kernels reach host memory, and returns the address that they must use.
// The memory must come from mmap, and stay mapped until Unpin. A range can be
// pinned only once in a process, whatever the context.
func (c Context) Pin(mem []byte) (Ptr, error) {
	return value[Ptr](C.dfcu_pin(c.handle, first(mem), C.size_t(len(mem))))
}

// Unpin waits for every resident kernel.
func (c Context) Unpin(mem []byte) error { return check(C.dfcu_unpin(c.handle, first(mem))) }

func first(b []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(b)) }

// PointerKind says what memory is behind an address.
type PointerKind int

// The kinds of memory.
const (
	Pageable PointerKind = iota // or anything else that CUDA does not know
	Pinned
	OnDevice
	Managed
)

// Pointer is what CUDA knows of an address. For Pageable it is all zeros.
type Pointer struct {
	Kind    PointerKind
	Ordinal int
	// The enclosing allocation, or zeros if unknown. For virtual memory it is the
	// reserved range, parts of which may not be mapped.
	Start Ptr
	Size  uint64
	ID    uint64 // No other allocation of this process ever has it.
}

// Locate looks up one address, and the context that allocated it, which virtual and pooled memory lack.
func Locate(address Ptr) (Pointer, Context) {
	if Init() != nil {
		return Pointer{}, Context{}
	}
	info := C.dfcu_locate(C.CUdeviceptr(address))
	return pointer(info), Context{Ordinal: int(info.ordinal), handle: info.context}
}

// Inspect looks up an operation's two buffers for the price of one call into C.
// A graph's allocation is Pageable until the graph has been launched.
func (c Context) Inspect(a, b Ptr) (Pointer, Pointer) {
	pair := C.dfcu_inspect(c.handle, C.CUdeviceptr(a), C.CUdeviceptr(b))
	return pointer(pair.a), pointer(pair.b)
}

func pointer(info C.PointerInfo) Pointer {
	p := Pointer{Ordinal: int(info.ordinal), Start: Ptr(info.start), Size: uint64(info.size), ID: uint64(info.id)}
	switch {
	case info.managed != 0: // its memory type is that of ordinary memory
		p.Kind = Managed
	case info.memory_type == C.CU_MEMORYTYPE_DEVICE:
		p.Kind = OnDevice
	case info.memory_type == C.CU_MEMORYTYPE_HOST:
		p.Kind = Pinned
	default:
		return Pointer{}
	}
	return p
}
