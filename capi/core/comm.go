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

var comms handles[comm.Opening]

func newHandle(c *comm.Comm) C.dfccl_comm { return C.dfccl_comm(comms.add(comm.Opened(c))) }

// configOf translates all but the bulletin.
func configOf(given *C.dfccl_config) (comm.Config, error) {
	config := comm.Config{Rank: launcher.Unset, Size: launcher.Unset, Device: comm.DeviceAuto, Getenv: getenv}
	if given == nil {
		return config, nil
	}
	if err := checkSize("dfccl_config", given.struct_size, unsafe.Sizeof(*given)); err != nil {
		return config, err
	}
	config.Rank, config.Size, config.Device = int(given.rank), int(given.size), int(given.device)
	config.Rendezvous, config.Timeout = C.GoString(given.rendezvous), comm.Seconds(float64(given.timeout_seconds))
	config.InOrder, config.SingleThreaded, config.Supervised = given.in_order != 0, given.single_threaded != 0, given.supervised != 0
	if given.census != nil {
		config.Census = censusBy(given.census)
	}
	if interrupted := given.interrupted; interrupted != nil {
		config.Interrupt = func() bool { return C.ask(interrupted) != 0 }
	}
	return config, nil
}

//export dfccl_core_comm_init
func dfccl_core_comm_init(given *C.dfccl_config, handle *C.dfccl_comm, message *C.char) (result C.int) {
	defer contain(&result, message)
	if handle == nil {
		return status(null("comm"), message)
	}
	config, err := configOf(given)
	if err != nil {
		return status(err, message)
	}
	if given != nil && given.bulletin != nil {
		bulletin := &bulletin{callback: given.bulletin, user: *(*C.uintptr_t)(unsafe.Pointer(&given.bulletin_user))}
		defer bulletin.close()
		config.Bulletin = bulletin.call
	}
	c, err := comm.Init(config)
	if err == nil {
		*handle = newHandle(c)
	}
	return status(err, message)
}

// withOpening runs an export's body on a live handle.
func withOpening(handle C.dfccl_comm, message *C.char, body func(*comm.Opening) error) (result C.int) {
	defer contain(&result, message)
	o := comms.get(uint64(handle))
	if o == nil {
		return status(comm.ErrClosed, message)
	}
	return status(body(o), message)
}

// withComm runs it once the communicator has started.
func withComm(handle C.dfccl_comm, message *C.char, body func(*comm.Comm) error) C.int {
	return withOpening(handle, message, func(o *comm.Opening) error {
		c, err := o.Wait()
		if err != nil {
			return err
		}
		return body(c)
	})
}

//export dfccl_core_comm_split
func dfccl_core_comm_split(handle C.dfccl_comm, color, order C.int32_t, child *C.dfccl_comm, message *C.char) C.int {
	return withComm(handle, message, func(c *comm.Comm) error {
		if child == nil {
			return null("child")
		}
		made, err := c.Split(int32(color), int32(order))
		if *child = 0; made != nil {
			*child = newHandle(made)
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
	return withOpening(handle, message, (*comm.Opening).Close)
}

//export dfccl_core_comm_abort
func dfccl_core_comm_abort(handle C.dfccl_comm, message *C.char) C.int {
	return withOpening(handle, message, (*comm.Opening).Abort)
}
