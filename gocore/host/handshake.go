package host

import (
	"unsafe"

	"dfccl/gocore/arena"
	"dfccl/gocore/match"
	"dfccl/gocore/shm"
	"dfccl/gocore/task"
)

// prefetch sends for the words that a collective's offer will read, while it joins.
func (t *Team) prefetch(op *task.Task) {
	if route := op.Route; route.Paired == 0 && op.Plan.Eager.Program != nil {
		for rank := range uint64(route.Seats) {
			shm.Prefetch(unsafe.Add(t.arenas, rank*t.layout.Bytes+uint64(route.Acks)))
		}
	}
}

// takeCredit returns the header for a credit whose last use every seat has acknowledged,
// or else the one that asks for the staged pass.
func (t *Team) takeCredit(j *Job) uint32 {
	route := j.task.Route
search:
	for credit := range uint32(route.Credits) {
		use := &t.counters[(route.Uses+4*credit)/4]
		for seat := range int(route.Seats) {
			if uint64(t.ack(j, credit, seat, int(route.Seat)).Load()) != *use {
				continue search
			}
		}
		*use = (*use + 1) & arena.UseMask
		return credit<<arena.OfferShift | uint32(*use)
	}
	return arena.OfferStaged << arena.OfferShift
}

// offer pushes what it can, and then sends the header, which publishes that data.
// It reports whether the job is thereby done.
func (t *Team) offer(j *Job) bool {
	route, eager := j.task.Route, &j.task.Plan.Eager
	header := &j.headers[route.Seat]
	switch {
	case j.task.Plan.Direct.Program != nil && t.lend(j):
		*header = arena.OfferDirect << arena.OfferShift
	case eager.Program == nil:
		*header = arena.OfferStaged << arena.OfferShift
	case eager.Program.Credit != 0:
		*header = t.takeCredit(j)
	default:
		*header = arena.OfferNothing << arena.OfferShift
	}
	if arena.HasCredit(*header) {
		t.runSteps(j, eager, eager.Program.Early)
	}
	t.announce(j, int(route.Seat), *header)
	if j.task.Buffered() && arena.HasCredit(*header) {
		j.heard = 1
		return true
	}
	t.report(j, match.Offered)
	return false
}

func (t *Team) read(j *Job, writer, index int) (payload uint32, ok bool) {
	return arena.Payload(t.rowWord(j, writer, index).Load(), j.task.Slot.Tag)
}

// header returns a seat's header, unless it has not come or has been withdrawn.
func (t *Team) header(j *Job, seat int) (uint32, bool) {
	header, ok := t.read(j, seat, seat)
	return header, ok && header>>arena.OfferShift != arena.OfferSoon
}

// hear reports whether every seat's header is in. It looks at all that are missing, so that
// their cache lines travel together.
func (t *Team) hear(j *Job) bool {
	all := ^uint64(0) >> (64 - j.task.Route.Seats)
	for seat := range each(all &^ j.heard) {
		if header, ok := t.header(j, seat); ok {
			j.headers[seat] = header
			j.heard |= 1 << seat
			switch header >> arena.OfferShift {
			case arena.OfferDirect:
				j.directs++
				fallthrough
			case arena.OfferStaged:
				j.needsTurn = true
			}
		}
	}
	return j.heard == all
}

// choosePass starts a matched job, unless it needs a turn and has none yet.
func (t *Team) choosePass(j *Job) bool {
	if !j.needsTurn {
		j.pass = &j.task.Plan.Eager
		j.step = j.pass.Program.Early
		return true
	}
	leader, seats := int(j.task.Route.Leader), int(j.task.Route.Seats)
	high, ok := t.read(j, leader, seats+1)
	if !ok {
		return false
	}
	low, _ := t.read(j, leader, seats) // The leader wrote it first.
	j.turn, j.pass, j.step = uint64(high)<<arena.PayloadBits|uint64(low), &j.task.Plan.Staged, 0
	if j.direct() {
		j.pass = &j.task.Plan.Direct
	}
	return true
}

// grant gives a matched job the next turn, if every holder has finished the last.
func (t *Team) grant(j *Job) bool {
	route := j.task.Route
	leader, seats, turn := int(route.Leader), int(route.Seats), &t.counters[route.Turn/4]
	for seat := leader; seat < seats; seat++ {
		if t.word(j, route.Freed, seat, leader).Load() != *turn {
			return false
		}
	}
	*turn++
	shm.Publish(t.rowWord(j, leader, seats), arena.Word(j.task.Slot.Tag, uint32(*turn&arena.PayloadMask)))
	t.announce(j, seats+1, uint32(*turn>>arena.PayloadBits))
	return true
}

// release gives back the job's credits, its turn and its slot.
func (t *Team) release(j *Job) {
	route := j.task.Route
	for seat := range each(j.heard) {
		if header := j.headers[seat]; arena.HasCredit(header) {
			shm.Publish32(t.ack(j, header>>arena.OfferShift, int(route.Seat), seat), header&arena.UseMask)
		}
	}
	if j.turn != 0 && route.Seat >= route.Leader {
		t.signal(j, route.Freed, 1<<route.Leader, j.turn)
	}
	t.report(j, match.Done)
}

func (t *Team) report(j *Job, phase match.Phase) {
	shm.Publish(&t.table.Place(j.task.Slot.Index, int(j.task.Route.Seat)).State, match.State(j.task.Slot.Tag, phase))
}
