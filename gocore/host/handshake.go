package host

import (
	"sync/atomic"

	"dfccl/gocore/arena"
	"dfccl/gocore/match"
)

func (t *Team) ack(j *Job, owner int, credit uint32, seat int) *atomic.Uint32 {
	route := j.task.Route
	return (*atomic.Uint32)(t.at(j, owner, uint64(route.Acks+4*(credit*uint32(route.Seats)+uint32(seat)))))
}

// takeCredit returns the header for a credit whose last use every seat has acknowledged.
func (t *Team) takeCredit(j *Job) uint32 {
	route := j.task.Route
search:
	for credit := range uint32(route.Credits) {
		use := &t.counters[(route.Uses+4*credit)/4]
		for seat := range int(route.Seats) {
			if uint64(t.ack(j, int(route.Seat), credit, seat).Load()) != *use {
				continue search
			}
		}
		*use = (*use + 1) & arena.UseMask
		return credit<<arena.UseBits | uint32(*use)
	}
	return arena.OfferStaged << arena.UseBits
}

// offer pushes what it can, and then sends the header, which publishes that data.
// It reports whether the job is thereby done.
func (t *Team) offer(j *Job) bool {
	route, eager := j.task.Route, &j.task.Plan.Eager
	header := &j.headers[route.Seat]
	switch {
	case eager.Program == nil:
		*header = arena.OfferStaged << arena.UseBits
	case eager.Program.Credit == 0:
		*header = arena.OfferNothing << arena.UseBits
	default:
		*header = t.takeCredit(j)
	}
	if arena.HasCredit(*header) {
		t.runSteps(j, eager, eager.Program.Early)
	}
	for seat := range int(route.Seats) {
		t.tell(j, seat, t.layout.Row(j.task.Slot.Index), int(route.Seat), arena.Word(j.task.Slot.Tag, *header))
	}
	if j.task.Buffered() && *header>>arena.UseBits != arena.OfferStaged {
		j.heard = 1
		return true
	}
	return false
}

// agree chooses the job's pass once every seat has arrived and, unless all can go
// eagerly, it has its turn.
func (t *Team) agree(j *Job) bool {
	route, tag := j.task.Route, j.task.Slot.Tag
	read := func(index uint8) (uint32, bool) {
		return arena.Payload(t.word(j, int(route.Seat), t.layout.Row(j.task.Slot.Index), int(index)).Load(), tag)
	}
	for ; j.heard < route.Seats; j.heard++ {
		header, ok := read(j.heard)
		if !ok {
			return false
		}
		j.headers[j.heard] = header
		j.staged = j.staged || header>>arena.UseBits == arena.OfferStaged
	}
	if !j.staged {
		j.pass = &j.task.Plan.Eager
		j.step = j.pass.Program.Early
		return true
	}
	if route.Seat == route.Leader && !t.grant(j) {
		return false
	}
	high, ok := read(route.Seats + 1)
	if !ok {
		return false
	}
	low, _ := read(route.Seats)
	j.turn, j.pass, j.step = uint64(high)<<arena.PayloadBits|uint64(low), &j.task.Plan.Staged, 0
	return true
}

// grant gives a matched job the next turn, if every holder has finished the last
// and no job ahead of it has been refused in this sweep.
func (t *Team) grant(j *Job) bool {
	route := j.task.Route
	turn, refused := &t.counters[route.Turn/4], &t.refused[route.Paired]
	for seat := int(route.Leader); seat < int(route.Seats) && *refused == nil; seat++ {
		if t.word(j, int(route.Leader), route.Freed, seat).Load() != *turn {
			*refused = j
		}
	}
	if *refused != nil {
		return false
	}
	*turn++
	row, tag := t.layout.Row(j.task.Slot.Index), j.task.Slot.Tag
	for seat := range int(route.Seats) {
		t.word(j, seat, row, int(route.Seats)).Store(arena.Word(tag, uint32(*turn&arena.PayloadMask)))
		t.tell(j, seat, row, int(route.Seats)+1, arena.Word(tag, uint32(*turn>>arena.PayloadBits)))
	}
	return true
}

// release gives back the job's credits, its turn and its slot.
func (t *Team) release(j *Job) {
	route := j.task.Route
	for seat, header := range j.headers[:j.heard] {
		if arena.HasCredit(header) {
			t.ack(j, seat, header>>arena.UseBits, int(route.Seat)).Store(header & arena.UseMask)
		}
	}
	if j.staged && route.Seat >= route.Leader {
		t.tell(j, int(route.Leader), route.Freed, int(route.Seat), j.turn)
	}
	t.report(j, match.Done)
}

func (t *Team) report(j *Job, phase match.Phase) {
	t.table.Place(j.task.Slot.Index, int(j.task.Route.Seat)).State.Store(match.State(j.task.Slot.Tag, phase))
}
