package main

/*
#include <stdlib.h>
#include "core.h"
static inline void take(void (*census)(dfccl_census *), dfccl_census *answer) { census(answer); }
*/
import "C"

import (
	"unsafe"

	"dfccl/gocore/comm"
	"dfccl/gocore/task"
)

func censusBy(callback *[0]byte) func() comm.Census {
	return func() comm.Census {
		// In C's memory, since some streams are small numbers, which Go must never hold as pointers.
		answer := (*C.dfccl_census)(C.malloc(C.sizeof_dfccl_census))
		defer C.free(unsafe.Pointer(answer))
		clear(unsafe.Slice((*byte)(unsafe.Pointer(answer)), C.sizeof_dfccl_census))
		C.take(callback, answer)
		census := comm.Census{
			Sync: comm.Sync(answer.sync), Interrupted: answer.interrupted != 0,
			Stream: task.Stream{Handle: *(*uintptr)(unsafe.Pointer(&answer.stream)), Device: int(answer.device)},
		}
		if uint32(answer.thread_count) <= C.DFCCL_CENSUS_THREADS {
			for _, thread := range answer.threads[:answer.thread_count] {
				census.Threads = append(census.Threads, int(thread))
			}
		}
		return census
	}
}

//export dfccl_core_comm_shrink
func dfccl_core_comm_shrink(handle C.dfccl_comm, child *C.dfccl_comm, out *C.dfccl_recovery, message *C.char) C.int {
	return withComm(handle, message, func(c *comm.Comm) error {
		if child == nil {
			return null("child")
		}
		if out == nil {
			out = &C.dfccl_recovery{struct_size: C.sizeof_dfccl_recovery}
		}
		if err := checkSize("dfccl_recovery", out.struct_size, unsafe.Sizeof(*out)); err != nil {
			return err
		}
		made, recovery, err := c.Shrink()
		if c.Closed() {
			comms.remove(uint64(handle))
		}
		if err != nil {
			return err
		}
		*child, out.survivors = newHandle(made), C.uint64_t(recovery.Survivors)
		for i := range recovery.Completed {
			out.submitted[i], out.completed[i] = C.uint64_t(recovery.Submitted[i]), C.uint64_t(recovery.Completed[i])
		}
		writeText(&out.last[0], len(out.last), recovery.Last)
		return nil
	})
}

//export dfccl_core_comm_set_name
func dfccl_core_comm_set_name(handle C.dfccl_comm, name, message *C.char) C.int {
	return withOpening(handle, message, func(o *comm.Opening) error { return o.SetName(C.GoString(name)) })
}

//export dfccl_core_write_trace
func dfccl_core_write_trace(path, message *C.char) (result C.int) {
	defer contain(&result, message)
	if path == nil {
		return status(null("path"), message)
	}
	return status(comm.WriteTrace(C.GoString(path)), message)
}
