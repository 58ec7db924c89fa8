package host

import (
	"unsafe"

	"dfccl/gocore/arena"
	"dfccl/gocore/call"
	"dfccl/gocore/elem"
	"dfccl/gocore/plan"
	"dfccl/gocore/reduce"
	"dfccl/gocore/task"
)

// Job is a pending operation. It has one lane.
type Job struct {
	call.Work
	task task.Task
	context
	headers [plan.MaxSeats]uint32 // Of this seat once it has offered, and of those heard.
}

// context is how far a job has got.
type context struct {
	number uint64 // Its place among this team's submissions.

	pass      *plan.Pass // Nil until the seats have agreed on one.
	iteration uint32
	step      uint8
	lent      bool // Peers may be reading the input.
	preempted bool
	heard     uint64 // A bit for each seat whose header is in.
	directs   uint8  // How many of those offer the direct pass.
	needsTurn bool
	turn      uint64
}

func (j *Job) end(err error) {
	j.task.Entry.End(err)
	j.End(err)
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
			pairs := pass.Program.OperandsOf(step)
			if j.step < pass.Program.Early && pushesAlike(j.task.Kind) {
				pairs = pairs[:2]
			}
			t.copy(j, pass, pairs, round)
		case plan.Reduce:
			t.reduce(j, pass, pass.Program.OperandsOf(step), round)
		case plan.Signal:
			t.signal(j, route.Signals, step.Peers, arena.Word(j.turn, arena.Count(j.iteration+1, last)))
		case plan.Wait:
			for seat := range step.Seats() {
				if !j.signalled(t.word(j, route.Signals, seat, int(route.Seat)).Load(), arena.Count(j.iteration, last)) {
					return false
				}
			}
		}
	}
	return true
}

// signalled reports whether a word has reached a count. A sender holds no staging, so its
// receiver may have ended and signalled a later turn before a direct one looks.
func (j *Job) signalled(word uint64, count uint32) bool {
	if got, ok := arena.Payload(word, j.turn); ok {
		return got >= count
	}
	const mostTurns = 1 << 32 // Turns wrap.
	return j.task.Kind == plan.Send && j.direct() && (word-arena.Word(j.turn, 0))>>arena.PayloadBits < mostTurns
}

// pushesAlike reports whether a seat pushes the same bytes to every peer. It then writes them
// once, to the buffer that it has in its own inbox, and they all read them there.
func pushesAlike(kind plan.Kind) bool {
	return kind == plan.AllReduce || kind == plan.AllGather || kind == plan.Broadcast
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
		if pushesAlike(j.task.Kind) {
			receiver = sender
		}
		buffer := uint32(sender)*uint32(route.Credits) + j.headers[sender]>>arena.OfferShift
		cell := route.Buffer / uint32(pass.Program.Cells) * uint32(o.Index)
		return t.at(j, int(receiver), uint64(route.Inbox+buffer*route.Buffer+cell)), chunk
	default:
		base := j.task.Input
		switch o.Space {
		case plan.Output:
			base = j.task.Output
		case plan.Remote:
			base = t.remoteInput(j, int(o.Seat))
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
			reduce.Copy(to, from, int(bytes))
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
