package cuda

/*
#include <stdlib.h>
#include "calls.h"
*/
import "C"

import (
	"sync/atomic"
	"unsafe"
)

// Capture reports whether s is being captured into a graph, and by an id that no
// other capture in the process has. If it is not, the id is one that no other stream has had, as
// it may have had the handle. A capture that has been ruined is an error.
func (c Context) Capture(s Stream) (id uint64, capturing bool, err error) {
	info := C.dfcu_capture(c.handle, C.CUstream(s))
	if err := check(info.result); err != nil {
		return 0, false, err
	}
	return uint64(info.result.value), bool(info.active), nil
}

// GraphLife tells when a graph can no longer run.
type GraphLife struct {
	flag *uint32 // in C's heap, since the driver writes it
}

// Attach follows the graph that s is capturing. It fails if there is none.
func (c Context) Attach(s Stream) (*GraphLife, error) {
	flag := (*uint32)(C.malloc(C.sizeof_uint32_t))
	*flag = 0
	if err := check(C.dfcu_attach(c.handle, C.CUstream(s), (*C.uint32_t)(flag))); err != nil {
		return nil, err
	}
	return &GraphLife{flag: flag}, nil
}

// Ended becomes true some time after the graph, its clones and its executables
// have been destroyed and their launches have finished.
func (g *GraphLife) Ended() bool { return g.flag == nil || atomic.LoadUint32(g.flag) != 0 }

// Free may be called only once Ended is true, and not concurrently with it.
func (g *GraphLife) Free() {
	C.free(unsafe.Pointer(g.flag))
	g.flag = nil
}
