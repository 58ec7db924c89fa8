package gpu

import (
	"unsafe"

	"dfccl/gocore/cuda"
	"dfccl/gocore/gpu/abi"
	"dfccl/gocore/match"
)

// endedAt returns the address of a record's Ended.
func (e *Engine) endedAt(record uint32) cuda.Ptr {
	return e.scheduler + cuda.Ptr(unsafe.Offsetof(abi.Scheduler{}.Records)+
		uintptr(record)*unsafe.Sizeof(abi.Record{})+unsafe.Offsetof(abi.Record{}.Ended))
}

// lastOf returns where the team keeps the latest pending in-order entry of the same
// sort as en. An operation cannot follow one that only a graph's replay would run.
func (t *Team) lastOf(en *entry) **entry {
	if en.Captured {
		return &t.lastCaptured
	}
	return &t.last
}

// follow holds an in-order entry behind the one before it, unless its stream already is.
func (t *Team) follow(en *entry) {
	en.op.After, en.op.AfterTicket, en.after = 0, 0, nil
	before := *t.lastOf(en)
	// What comes before a graph's first operation is known only when it is replayed.
	en.firstInGraph = en.InOrder && en.Captured && (before == nil || before.Sequence != en.Sequence)
	switch {
	case !en.InOrder || before == nil || en.firstInGraph:
		return
	case !before.Captured && before.place().Reached(before.op.FirstTag, match.Abandoned):
		return
	case before.streams.HeldAt != 0 && before.streams.Holds == en.streams.On && before.heldIn == en.Sequence:
		return
	}
	en.op.After, en.op.AfterTicket = uint64(t.engine.endedAt(before.op.Record)), before.op.Ticket
	en.after, en.afterTag = before.place(), before.op.FirstTag
}

// due reports whether the operation that an entry is held behind has ended.
func (en *entry) due() bool {
	if en.after == nil {
		return true
	}
	tag := en.afterTag
	if latest, _ := en.after.Load(); en.Captured {
		tag = max(tag, latest)
	}
	return en.after.Reached(tag, match.Abandoned)
}
