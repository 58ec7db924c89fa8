package main

/*
#include "core.h"
static inline int ask(int (*interrupted)(void)) { return interrupted(); }
*/
import "C"

import (
	"unsafe"

	"dfccl/gocore/comm"
	"dfccl/gocore/launcher"
)

var comms handles[comm.Comm]

//export dfccl_core_comm_init
func dfccl_core_comm_init(given *C.dfccl_config, handle *C.dfccl_comm, message *C.char) (result C.int) {
	defer contain(&result, message)
	if handle == nil {
		return status(null("comm"), message)
	}
	config := comm.Config{Rank: launcher.Unset, Size: launcher.Unset, Device: comm.DeviceAuto, Getenv: getenv}
	if given != nil {
		if err := checkSize("dfccl_config", given.struct_size, unsafe.Sizeof(*given)); err != nil {
			return status(err, message)
		}
		config.Rank, config.Size, config.Device = int(given.rank), int(given.size), int(given.device)
		config.Rendezvous, config.Timeout = C.GoString(given.rendezvous), comm.Seconds(float64(given.timeout_seconds))
		config.InOrder, config.SingleThreaded = given.in_order != 0, given.single_threaded != 0
		if given.census != nil {
			config.Census = censusBy(given.census)
		}
		if given.bulletin != nil {
			bulletin := &bulletin{callback: given.bulletin, user: *(*C.uintptr_t)(unsafe.Pointer(&given.bulletin_user))}
			defer bulletin.close()
			config.Bulletin = bulletin.call
		}
		if interrupted := given.interrupted; interrupted != nil {
			config.Interrupt = func() bool { return C.ask(interrupted) != 0 }
		}
	}
	c, err := comm.Init(config)
	if err == nil {
		*handle = C.dfccl_comm(comms.add(c))
	}
	return status(err, message)
}

// withComm runs an export's body on a live communicator.
func withComm(handle C.dfccl_comm, message *C.char, body func(*comm.Comm) error) (result C.int) {
	defer contain(&result, message)
	c := comms.get(uint64(handle))
	if c == nil {
		return status(comm.ErrClosed, message)
	}
	return status(body(c), message)
}

//export dfccl_core_comm_split
func dfccl_core_comm_split(handle C.dfccl_comm, color, order C.int32_t, child *C.dfccl_comm, message *C.char) C.int {
	return withComm(handle, message, func(c *comm.Comm) error {
		if child == nil {
			return null("child")
		}
		made, err := c.Split(int32(color), int32(order))
		if *child = 0; made != nil {
			*child = C.dfccl_comm(comms.add(made))
		}
		return err
	})
}

//export dfccl_core_comm_info
func dfccl_core_comm_info(handle C.dfccl_comm, out *C.dfccl_info, message *C.char) C.int {
	return withComm(handle, message, func(c *comm.Comm) error {
		if out == nil {
			return null("info")
		}
		if err := checkSize("dfccl_info", out.struct_size, unsafe.Sizeof(*out)); err != nil {
			return err
		}
		info := c.Info()
		out.rank, out.size, out.device = C.int32_t(info.Rank), C.int32_t(info.Size), C.int32_t(info.Device)
		out.direct_operations, out.mapped_bytes = C.uint64_t(info.DirectOperations), C.uint64_t(info.MappedBytes)
		out.preemptions = C.uint64_t(info.Preemptions)
		out.daemon_launches, out.daemon_exits = C.uint64_t(info.DaemonLaunches), C.uint64_t(info.DaemonExits)
		return nil
	})
}

//export dfccl_core_comm_close
func dfccl_core_comm_close(handle C.dfccl_comm, message *C.char) C.int {
	// The handle outlasts the wait, so that another thread can still abort it.
	defer comms.remove(uint64(handle))
	return withComm(handle, message, (*comm.Comm).Close)
}

//export dfccl_core_comm_abort
func dfccl_core_comm_abort(handle C.dfccl_comm, message *C.char) C.int {
	return withComm(handle, message, (*comm.Comm).Abort)
}
