package gpu

import (
	"unsafe"

	"dfccl/gocore/arena"
	"dfccl/gocore/elem"
	"dfccl/gocore/gpu/abi"
	"dfccl/gocore/plan"
	"dfccl/gocore/task"
)

// describe translates an entry that has its slot for the kernel.
func (t *Team) describe(en *entry) {
	op := &en.op
	t.describeRoute(op, en.Route)
	op.Input, op.Output = uint64(uintptr(en.Input)), uint64(uintptr(en.Output))
	op.First, op.Staged, op.Extents = t.describePass(&en.Plan.Eager), t.describePass(&en.Plan.Staged), uint64(en.extents.at)
	op.State, op.FirstTag = t.inTable(unsafe.Pointer(en.place())), en.Slot.Tag
	op.Abandon = t.inTable(unsafe.Pointer(&t.table.Member(t.table.Rank).Abandon))
	op.Rows = [2]uint64{op.Home + uint64(t.layout.Row(en.Slot.Index)), op.Home + uint64(t.layout.Row(en.Slot.Second))}
	op.Spoiled, op.Latest = uint64(t.counters)+uint64(t.layout.Spoiled), uint64(t.counters)+uint64(t.layout.Latest)
	op.Record, op.Lanes, op.Priority = uint32(en.record), uint32(max(en.Plan.Eager.Lanes, en.Plan.Staged.Lanes)), int32(en.Priority)
	kind, reduction, _ := elem.Lower(en.Type, en.Reduction)
	op.Type, op.Reduction, op.Flags = uint32(kind), uint32(reduction), 0
	if en.Captured {
		op.Flags |= abi.FlagCaptured
	} else if en.work != nil {
		op.Flags |= abi.FlagReport
		// Many of these can be in flight, so they take the purses in turn.
		if purse := op.Route.Purse; purse != 0 {
			op.Route.FirstCredit = t.nextPurse(en) % (op.Route.Credits / purse) * purse
		}
	}
	if op.Wakes = [2]uint64{}; t.timeSliced {
		op.Wakes = [2]uint64{t.wakeAt(en.Route.Rank(0)), t.wakeAt(en.Route.Rank(min(1, int(en.Route.Seats)-1))) - t.wakeAt(en.Route.Rank(0))}
	}
	if en.InOrder {
		op.Flags |= abi.FlagFollowed
	}
	if en.firstInGraph {
		op.Flags |= abi.FlagFirstInGraph
	}

	if en.Buffered() {
		op.Flags |= abi.FlagBuffered
	}
	if max(en.InputBytes, en.OutputBytes) >= streamingBytes {
		op.Flags |= abi.FlagStreaming
	}
	if t.oneGPU && en.Resident {
		op.Flags |= abi.FlagOneGPU
	}
	if en.Errand != nil {
		op.Arenas, op.Route.Seats = en.Errand.Rows(), 2
		op.Home, op.Rows = op.Arenas, [2]uint64{op.Arenas, op.Arenas + task.ErrandRow}
		op.Abandon = t.inTable(unsafe.Pointer(&t.table.Member(t.table.Rank).AbandonErrands))
		if en.Plan.Extents != nil {
			op.Input, op.Output, op.Flags = 0, 0, op.Flags|abi.FlagFerries // Its extents are addresses.
		}
	}
	if en.Plan.Direct.Program != nil && t.lend(en) {
		op.First, op.Lanes = t.describePass(&en.Plan.Direct), uint32(en.Plan.Direct.Lanes)
		op.Flags |= abi.FlagDirect
		if en.Kind == plan.Send {
			op.Lanes = 1 // Its receiver is sure to agree, and it only waits.
		}
	}
}

func (t *Team) nextPurse(en *entry) uint32 {
	if en.Plan.Tiny {
		return t.tinyPurse.Add(1)
	}
	return t.purse.Add(1)
}

func (t *Team) describeRoute(op *abi.Op, r *arena.Route) {
	op.Arenas, op.Stride = uint64(t.arenas)+uint64(r.Rank(0))*t.stride, uint64(r.Rank(1)-r.Rank(0))*t.stride
	op.Home = uint64(t.arena())
	op.Freed = op.Home + uint64(r.Freed)
	op.Uses, op.Turn = uint64(t.counters)+uint64(r.Uses), uint64(t.counters)+uint64(r.Turn)
	op.Route = abi.Route{
		Inbox: r.Inbox, Buffer: r.Buffer, Acks: r.Acks, Stage: r.Stage, Signals: r.Signals, Writers: t.layout.Writers,
		Seat: uint32(r.Seat), Seats: uint32(r.Seats), Leader: uint32(r.Leader), Credits: uint32(r.Credits), Purse: uint32(r.Purse),
	}
}

func (t *Team) describePass(p *plan.Pass) abi.Pass {
	if p.Program == nil {
		return abi.Pass{}
	}
	return abi.Pass{
		Program: uint64(t.programs) + uint64(p.Program.Offset), ProgramBytes: uint32(p.Program.Bytes),
		Piece: p.Piece, Total: p.Total, Chunk: p.Chunk, Rounds: p.Rounds, Lanes: uint32(p.Lanes),
	}
}

func (t *Team) inTable(at unsafe.Pointer) uint64 {
	return uint64(t.tableAt) + uint64(uintptr(at)-uintptr(t.table.Region.At(0)))
}
