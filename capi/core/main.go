// Command core is libdfccl_core.so: the exports that capi/core.h describes. It only
// translates between C and package comm.
package main

/*
#cgo CFLAGS: -I${SRCDIR}/..
#include <stdlib.h>
#include "core.h"
*/
import "C"

import (
	"runtime/debug"
	"unsafe"

	"dfccl/gocore/cli"
	"dfccl/gocore/fault"
)

func main() {}

// status reports err to C.
func status(err error, message *C.char) C.int {
	if err != nil {
		writeText(message, C.DFCCL_MESSAGE_BYTES, err.Error())
	}
	return C.int(fault.CodeOf(err))
}

// writeText writes as much of text as fits, and a NUL.
func writeText(to *C.char, room int, text string) {
	buffer := unsafe.Slice((*byte)(unsafe.Pointer(to)), room)
	buffer[copy(buffer[:room-1], text)] = 0
}

// contain is deferred by every export, so that no panic crosses into C.
func contain(result *C.int, message *C.char) {
	if cause := recover(); cause != nil {
		*result = status(fault.New(fault.Internal, "internal error: %v\n%s", cause, debug.Stack()), message)
	}
}

// getenv sees changes made since the core was loaded, which os.Getenv does not.
func getenv(name string) string {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	return C.GoString(C.getenv(text))
}

// checkSize refuses a struct that was not initialised, or that has fields this version does not know.
func checkSize(name string, got C.size_t, want uintptr) error {
	if uintptr(got) != want {
		return fault.New(fault.Invalid, "%s.struct_size is %d, but this library expects %d", name, got, want)
	}
	return nil
}

func null(name string) error { return fault.New(fault.Invalid, "the argument %s is null", name) }

//export dfccl_core_command
func dfccl_core_command(launcherCount, argc C.int, argv **C.char) C.int {
	var words []string
	for _, word := range unsafe.Slice(argv, argc) {
		words = append(words, C.GoString(word))
	}
	return C.int(cli.Main(words[:launcherCount], words[launcherCount:], getenv))
}
