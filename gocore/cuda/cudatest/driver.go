package cudatest

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

typedef int (*function)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

static int call(void *f, uintptr_t *a) { return ((function)f)(a[0], a[1], a[2], a[3], a[4], a[5]); }
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"
)

// Driver is an open libcuda.so.1.
type Driver struct{ handle unsafe.Pointer }

// Open loads a driver for good. If it comes before the first use of package cuda,
// that package gets the same one, with no need for LD_LIBRARY_PATH.
func Open(path string) (Driver, error) {
	runtime.LockOSThread() // for dlerror
	defer runtime.UnlockOSThread()
	cPath := C.CString(path)
	defer C.free(unsafe.Pointer(cPath))
	handle := C.dlopen(cPath, C.RTLD_NOW)
	if handle == nil {
		return Driver{}, errors.New(C.GoString(C.dlerror()))
	}
	return Driver{handle}, nil
}

// Call runs a function of up to six integers or pointers. Convert a pointer to
// uintptr in the call itself. A caller that sets a context must lock its thread.
//
//go:uintptrescapes
func (d Driver) Call(symbol string, args ...uintptr) error {
	cSymbol := C.CString(symbol)
	defer C.free(unsafe.Pointer(cSymbol))
	function := C.dlsym(d.handle, cSymbol)
	if function == nil {
		return fmt.Errorf("the driver lacks %s", symbol)
	}
	var words [6]C.uintptr_t
	for i, arg := range args {
		words[i] = C.uintptr_t(arg)
	}
	if code := C.call(function, &words[0]); code != 0 {
		return fmt.Errorf("%s: CUDA error %d", symbol, code)
	}
	return nil
}
