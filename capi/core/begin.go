package main

// #include "core.h"
import "C"

import (
	"unsafe"

	"dfccl/gocore/comm"
	"dfccl/gocore/fault"
)

//export dfccl_core_make_ticket
func dfccl_core_make_ticket(ticket, message *C.char) (result C.int) {
	defer contain(&result, message)
	if ticket == nil {
		return status(null("ticket"), message)
	}
	text, err := comm.NewTicket(getenv)
	if err == nil {
		writeText(ticket, C.DFCCL_TICKET_BYTES, text)
	}
	return status(err, message)
}

// begin stores the handle of what start has begun, or 0.
func begin(handle *C.dfccl_comm, start func() (*comm.Opening, error)) error {
	if handle == nil {
		return null("for the new handle")
	}
	o, err := start()
	if *handle = 0; o != nil {
		*handle = C.dfccl_comm(comms.add(o))
	}
	return err
}

//export dfccl_core_comm_begin_init
func dfccl_core_comm_begin_init(given *C.dfccl_config, handle *C.dfccl_comm, message *C.char) (result C.int) {
	defer contain(&result, message)
	return status(begin(handle, func() (*comm.Opening, error) {
		config, err := configOf(given)
		if err != nil {
			return nil, err
		}
		if given != nil && given.bulletin != nil {
			return nil, fault.New(fault.Invalid, "a bulletin needs dfccl_comm_init; pass a ticket as the rendezvous instead")
		}
		return comm.Begin(config)
	}), message)
}

//export dfccl_core_comm_begin_split
func dfccl_core_comm_begin_split(handle C.dfccl_comm, color, order C.int32_t, child *C.dfccl_comm, message *C.char) C.int {
	return withComm(handle, message, func(c *comm.Comm) error {
		return begin(child, func() (*comm.Opening, error) { return c.BeginSplit(int32(color), int32(order)) })
	})
}

//export dfccl_core_comm_begin_shrink
func dfccl_core_comm_begin_shrink(handle C.dfccl_comm, first *C.int32_t, count C.size_t, child *C.dfccl_comm, message *C.char) C.int {
	return withComm(handle, message, func(c *comm.Comm) error {
		if first == nil && count > 0 {
			return null("excluded")
		}
		if count >= C.size_t(c.Size()) {
			return fault.New(fault.Invalid, "%d of %d ranks cannot be excluded", int64(count), c.Size())
		}
		var excluded []int
		for _, rank := range unsafe.Slice(first, count) {
			excluded = append(excluded, int(rank))
		}
		return begin(child, func() (*comm.Opening, error) { return c.BeginShrink(excluded) })
	})
}

//export dfccl_core_comm_begin_flush
func dfccl_core_comm_begin_flush(handle C.dfccl_comm, message *C.char) C.int {
	return withComm(handle, message, (*comm.Comm).BeginFlush)
}

//export dfccl_core_comm_check
func dfccl_core_comm_check(handle C.dfccl_comm, out *C.int, message *C.char) C.int {
	return withOpening(handle, message, func(o *comm.Opening) error {
		settled, err := o.Check(out == nil)
		if out != nil {
			if *out = 0; settled {
				*out = 1
			}
		}
		return err
	})
}
