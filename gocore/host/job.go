package host

import (
	"sync/atomic"
	"unsafe"

	"dfccl/gocore/arena"
	"dfccl/gocore/call"
	"dfccl/gocore/elem"
	"dfccl/gocore/plan"
	"dfccl/gocore/reduce"
	"dfccl/gocore/task"
)

// Job is a pending operation and its saved context. It has one lane.
type Job struct {
	call.Work
	task task.Task

	number uint64 // Its place among this team's submissions.

	pass      *plan.Pass // Nil until the seats have agreed on one.
	iteration uint32
	step      uint8
	heard     uint8 // Leading seats whose headers are in.
	staged    bool  // Some seat's header asks for the staged pass.
	preempted bool
	turn      uint64
	headers   [plan.MaxSeats]uint32
}

func (j *Job) end(err error) {
	j.task.Entry.End(err)
	j.End(err)
}

func (t *Team) at(j *Job, seat int, offset uint64) unsafe.Pointer {
	return unsafe.Add(t.arenas, uint64(j.task.Route.Rank(seat))*t.layout.Bytes+offset)
}

func (t *Team) word(j *Job, seat int, base uint32, index int) *atomic.Uint64 {
	return (*atomic.Uint64)(t.at(j, seat, uint64(base)+8*uint64(index)))
}

// tell stores a word in a seat's arena, after all earlier stores, and wakes that seat.
func (t *Team) tell(j *Job, seat int, base uint32, index int, value uint64) {
	t.word(j, seat, base, index).Store(value)
	t.table.Member(j.task.Route.Rank(seat)).Bell.Ring()
}

// announce is tell for a word in the job's row, where the seat may not be looking.
func (t *Team) announce(j *Job, seat, index int, payload uint32) {
	slot, rank := j.task.Slot, j.task.Route.Rank(seat)
	t.word(j, seat, t.layout.Row(slot.Index), index).Store(arena.Word(slot.Tag, payload))
	t.table.News(rank).Post(slot.Index)
	t.table.Member(rank).Bell.Ring()
}

// runSteps runs the steps of the current iteration that are left before end, and
// reports whether it got there.
func (t *Team) runSteps(j *Job, pass *plan.Pass, end uint8) bool {
	route := j.task.Route
	for ; j.step < end; j.step++ {
		step := &pass.Program.Steps[j.step]
		round, last, runs := step.Round(j.iteration, pass.Rounds)
		if !runs {
			continue
		}
		switch step.Action {
		case plan.Copy:
			t.copy(j, pass, pass.Program.OperandsOf(step), round)
		case plan.Reduce:
			t.reduce(j, pass, pass.Program.OperandsOf(step), round)
		case plan.Signal:
			for seat := range step.Seats() {
				t.tell(j, seat, route.Signals, int(route.Seat), arena.Word(j.turn, arena.Count(j.iteration+1, last)))
			}
		case plan.Wait:
			for seat := range step.Seats() {
				count, ok := arena.Payload(t.word(j, int(route.Seat), route.Signals, seat).Load(), j.turn)
				if !ok || count < arena.Count(j.iteration, last) {
					return false
				}
			}
		}
	}
	return true
}

func (t *Team) locate(j *Job, pass *plan.Pass, o plan.Operand, target bool, round uint32) (unsafe.Pointer, uint64) {
	route, chunk := j.task.Route, uint64(pass.Chunk)
	switch o.Space {
	case plan.Stage:
		return t.at(j, int(o.Seat), uint64(route.Stage)+uint64(2*uint32(o.Index)+round%2)*chunk), chunk
	case plan.Inbox:
		sender, receiver := o.Seat, route.Seat
		if target {
			sender, receiver = receiver, sender
		}
		buffer := uint32(sender)*uint32(route.Credits) + j.headers[sender]>>arena.OfferShift
		cell := route.Buffer / uint32(pass.Program.Cells) * uint32(o.Index)
		return t.at(j, int(receiver), uint64(route.Inbox+buffer*route.Buffer+cell)), chunk
	default:
		base := j.task.Input
		if o.Space == plan.Output {
			base = j.task.Output
		}
		offset, bytes := j.task.Plan.Span(pass, o, uint64(round)*chunk)
		return unsafe.Add(base, offset), bytes
	}
}

func (t *Team) copy(j *Job, pass *plan.Pass, pairs []plan.Operand, round uint32) {
	for i := 0; i < len(pairs); i += 2 {
		from, have := t.locate(j, pass, pairs[i], false, round)
		to, room := t.locate(j, pass, pairs[i+1], true, round)
		if bytes := min(have, room); from != to {
			copy(unsafe.Slice((*byte)(to), bytes), unsafe.Slice((*byte)(from), bytes))
		}
	}
}

func (t *Team) reduce(j *Job, pass *plan.Pass, operands []plan.Operand, round uint32) {
	seats, bytes := int(j.task.Route.Seats), uint64(pass.Chunk)
	for i, o := range operands {
		address, length := t.locate(j, pass, o, i >= seats, round)
		t.addresses[i], bytes = address, min(bytes, length)
	}
	var scales []float64
	if j.task.Reduction == elem.PremulSum {
		scales = t.scales[:seats]
		for seat := range scales {
			scales[seat] = t.table.Place(j.task.Slot.Index, seat).Scale
		}
	}
	if bytes > 0 {
		kind, op, _ := elem.Lower(j.task.Type, j.task.Reduction)
		reduce.Fold(kind, op, t.addresses[seats:len(operands)], t.addresses[:seats], int(bytes), scales)
	}
}
