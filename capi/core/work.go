package main

/*
#include <stdlib.h>
#include "core.h"
static inline void notify(dfccl_callback callback, uintptr_t user, int status, const char *message) {
  callback((void *)user, (dfccl_status)status, message);
}
*/
import "C"

import (
	"time"
	"unsafe"

	"dfccl/gocore/comm"
	"dfccl/gocore/fault"
)

var works handles[comm.Work]

var errNoWork = fault.New(fault.Invalid, "the work handle has been released, or never was one")

// withWork runs an export's body on a live work.
func withWork(handle C.dfccl_work, message *C.char, body func(*comm.Work) error) (result C.int) {
	defer contain(&result, message)
	w := works.get(uint64(handle))
	if w == nil {
		return status(errNoWork, message)
	}
	return status(body(w), message)
}

// A stream and a callback's user data cross as integers, since either may be a small
// number, which Go must never hold as a pointer.

//export dfccl_core_work_wait
func dfccl_core_work_wait(handle C.dfccl_work, stream C.uintptr_t, message *C.char) C.int {
	return withWork(handle, message, func(w *comm.Work) error { return w.Wait(uintptr(stream)) })
}

//export dfccl_core_work_test
func dfccl_core_work_test(handle C.dfccl_work, out *C.int, message *C.char) C.int {
	return withWork(handle, message, func(w *comm.Work) error {
		if out == nil {
			return null("ended")
		}
		ended, err := w.Test()
		if *out = 0; ended {
			*out = 1
		}
		return err
	})
}

//export dfccl_core_work_peer
func dfccl_core_work_peer(handle C.dfccl_work, out *C.int32_t, message *C.char) C.int {
	return withWork(handle, message, func(w *comm.Work) error {
		if out == nil {
			return null("rank")
		}
		*out = C.int32_t(w.Peer())
		return nil
	})
}

//export dfccl_core_synchronize
func dfccl_core_synchronize(passedOver *C.uint64_t, message *C.char) (result C.int) {
	defer contain(&result, message)
	count, err := comm.Synchronize()
	if passedOver != nil {
		*passedOver = C.uint64_t(count)
	}
	return status(err, message)
}

//export dfccl_core_work_notify
func dfccl_core_work_notify(handle C.dfccl_work, callback C.dfccl_callback, user C.uintptr_t, message *C.char) C.int {
	return withWork(handle, message, func(w *comm.Work) error {
		if callback == nil {
			return null("callback")
		}
		w.Notify(func(err error) {
			text := ""
			if err != nil {
				text = err.Error()
			}
			copied := C.CString(text)
			defer C.free(unsafe.Pointer(copied))
			defer takeTurn()()
			C.notify(callback, user, C.int(fault.CodeOf(err)), copied)
		})
		return nil
	})
}

var callbackTurn = make(chan struct{}, 1)

// takeTurn makes callbacks run one at a time, since each takes a thread while it is in
// C. One that blocks may be waiting for a later one, so it soon loses its turn.
func takeTurn() (giveBack func()) {
	callbackTurn <- struct{}{}
	overdue := time.AfterFunc(5*time.Millisecond, func() { <-callbackTurn })
	return func() {
		if overdue.Stop() {
			<-callbackTurn
		}
	}
}

//export dfccl_core_work_release
func dfccl_core_work_release(handle C.dfccl_work, message *C.char) C.int {
	if works.remove(uint64(handle)) == nil {
		return status(errNoWork, message)
	}
	return C.DFCCL_OK
}
