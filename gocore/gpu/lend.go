package gpu

import (
	"dfccl/gocore/cuda"
	"dfccl/gocore/gpu/abi"
	"dfccl/gocore/plan"
	"dfccl/gocore/task"
)

// lend reports whether an entry can offer its direct pass. A graph cannot, since its
// replays would outlast the mappings.
func (t *Team) lend(en *entry) bool {
	if en.Captured || en.Overlaps() && !en.Kind.DirectInPlace() {
		return false
	}
	t.shares.Expect()
	program := en.Plan.Direct.Program
	// Both are asked for, so that both get mapped.
	input := t.lendBuffer(en, plan.Input, task.Ranks(program.Readers), en.op.Input)
	output := t.lendBuffer(en, plan.Output, task.Ranks(program.Writers), en.op.Output)
	if !input || !output {
		en.returnLoans()
		return false
	}
	if program.Readers|program.Writers != 0 {
		t.direct.Add(1)
	}
	return true
}

func (t *Team) lendBuffer(en *entry, side plan.Space, seats task.Ranks, address uint64) bool {
	if clear(en.op.Lent[side][:]); seats == 0 {
		return true
	}
	var ranks uint64
	for seat := range seats.All() {
		ranks |= 1 << en.Route.Rank(seat)
	}
	loan := t.shares.Offer(en.Allocations[side], ranks)
	if en.loans[side] = loan; loan == nil {
		return false
	}
	for seat := range seats.All() {
		en.op.Lent[side][seat] = loan.Address(en.Route.Rank(seat), cuda.Ptr(address))
	}
	return true
}

func (en *entry) returnLoans() {
	for side, loan := range en.loans {
		loan.Return()
		en.loans[side] = nil
	}
}

// dead returns the part of the abandon word that spares a kernel from waiting for a dead rank's writes.
func (t *Team) dead() (bits uint32) {
	if t.shares == nil {
		return 0
	}
	for rank := range min(t.table.Size, plan.MaxDirectSeats) {
		if t.shares.Died(rank) || t.table.Member(rank).Faulted.Load() {
			bits |= 1 << (abi.DeadShift + rank)
		}
	}
	return bits
}
