package main

// #include "core.h"
import "C"

import (
	"math"
	"slices"
	"sync"
	"unsafe"

	"dfccl/gocore/arena"
	"dfccl/gocore/call"
	"dfccl/gocore/comm"
	"dfccl/gocore/elem"
	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
)

// fewOps spares a short batch its allocation.
type fewOps [8]comm.Op

var spareOps = sync.Pool{New: func() any { return new(fewOps) }}

//export dfccl_core_run
func dfccl_core_run(first *C.dfccl_op, count C.size_t, message *C.char) (result C.int) {
	defer contain(&result, message)
	if count > arena.Slots {
		return status(fault.New(fault.Limit, "a batch may have at most %d operations", arena.Slots), message)
	}
	if first == nil && count > 0 {
		return status(null("ops"), message)
	}
	given := unsafe.Slice(first, count)
	if count == 1 {
		var op comm.Op // On the stack, for the fast path.
		switch err := translate(first, &op); {
		case err != nil:
			return status(err, message)
		case op.Simple():
			return status(comm.RunOne(&op), message)
		}
		return status(runBatch(given, []comm.Op{op}), message)
	}
	few := spareOps.Get().(*fewOps)
	ops := slices.Grow(few[:0], len(given))[:count]
	defer func() {
		clear(few[:min(len(given), len(few))])
		spareOps.Put(few)
	}()
	for i := range given {
		if err := translate(&given[i], &ops[i]); err != nil {
			return status(err, message)
		}
	}
	return status(runBatch(given, ops), message)
}

func runBatch(given []C.dfccl_op, ops []comm.Op) error {
	err := comm.Run(ops)
	for i := range ops {
		if ops[i].Async && ops[i].Work != nil {
			*given[i].options.work = C.dfccl_work(works.add(ops[i].Work))
		}
	}
	return err
}

func translate(given *C.dfccl_op, op *comm.Op) (err error) {
	if err := checkSize("dfccl_op", given.struct_size, unsafe.Sizeof(*given)); err != nil {
		return err
	}
	opening := comms.get(uint64(given.comm))
	if opening == nil {
		return comm.ErrClosed
	}
	if op.Comm, err = opening.Wait(); err != nil {
		return err
	}
	if uint32(given.kind|given._type|given.reduction) > math.MaxUint8 {
		return fault.New(fault.Invalid, "kind %d, type %d and reduction %d are not all values from dfccl.h",
			given.kind, given._type, given.reduction)
	}
	c := &op.Task.Call
	c.Kind, c.Type, c.Reduction = plan.Kind(given.kind), elem.Type(given._type), elem.Op(given.reduction)
	c.Count, c.Peer, c.Tag = uint64(given.count), int(given.peer), int64(given.tag)
	c.Input, c.Output = given.input, given.output
	if c.Kind == plan.AllToAllV && given.input_counts != nil && given.output_counts != nil {
		c.InputCounts = unsafe.Slice((*uint64)(given.input_counts), op.Comm.Size())
		c.OutputCounts = unsafe.Slice((*uint64)(given.output_counts), op.Comm.Size())
	}

	options := given.options
	if options == nil {
		if c.Kind.Reduces() && c.Reduction == elem.PremulSum {
			return c.Refuse(fault.Invalid, "premul_sum needs options with a scale")
		}
		return nil
	}
	if err := checkSize("dfccl_options", options.struct_size, unsafe.Sizeof(*options)); err != nil {
		return err
	}
	if options.priority < math.MinInt8 || options.priority > math.MaxInt8 {
		return c.Refuse(fault.Invalid, "priority %d is not between -128 and 127", options.priority)
	}
	if uint32(options.memory) > uint32(call.Native) {
		return c.Refuse(fault.Invalid, "%d is not a dfccl_memory", options.memory)
	}
	if c.Key = C.GoString(options.key); c.Key == "" && options.key != nil {
		return c.Refuse(fault.Invalid, "the key is empty")
	}
	// Some streams are small numbers, which Go must never hold as pointers.
	c.Stream = *(*uintptr)(unsafe.Pointer(&options.stream))
	c.Scale, c.Priority, c.Memory = float64(options.scale), int8(options.priority), call.Memory(options.memory)
	op.Async = options.work != nil
	if options.scale_at != nil && c.Kind.Reduces() && c.Reduction == elem.PremulSum {
		return op.Comm.ReadScale(c, options.scale_at)
	}
	return nil
}
