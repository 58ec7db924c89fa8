package cuda

// #include "calls.h"
import "C"

import "unsafe"

// Handle names an allocation of Alloc's kind to other processes.
type Handle [64]byte

// Export returns the handle of the allocation that begins at start.
func (c Context) Export(start Ptr) (Handle, error) {
	var h Handle
	err := check(C.dfcu_export(c.handle, C.CUdeviceptr(start), (*C.CUipcMemHandle)(unsafe.Pointer(&h))))
	return h, err
}

// Import maps another process's allocation, which must not be freed before CloseImport. The
// first one from another GPU enables access to that GPU, which may wait for resident kernels.
func (c Context) Import(h Handle) (Ptr, error) {
	return value[Ptr](C.dfcu_import(c.handle, (*C.CUipcMemHandle)(unsafe.Pointer(&h))))
}

// CloseImport waits for every resident kernel.
func (c Context) CloseImport(p Ptr) error {
	return check(C.dfcu_close_import(c.handle, C.CUdeviceptr(p)))
}
