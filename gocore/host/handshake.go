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

// takeCredit returns the header for a credit whose last use every seat has acknowledged,
// or else the one that asks for the staged pass.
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
	for seat := range int(route.Seats) {
		t.announce(j, seat, int(route.Seat), *header)
	}
	if j.task.Buffered() && arena.HasCredit(*header) {
		j.heard = 1
		return true
	}
	return false
}

func (t *Team) read(j *Job, index uint8) (payload uint32, ok bool) {
	slot := j.task.Slot
	return arena.Payload(t.word(j, int(j.task.Route.Seat), t.layout.Row(slot.Index), int(index)).Load(), slot.Tag)
}

// hear reports whether every seat's header is in.
func (t *Team) hear(j *Job) bool {
	for ; j.heard < j.task.Route.Seats; j.heard++ {
		header, ok := t.read(j, j.heard)
		if !ok {
			return false
		}
		j.headers[j.heard] = header
		j.staged = j.staged || header>>arena.OfferShift == arena.OfferStaged
	}
	return true
}

// choosePass starts a matched job, unless it needs a turn and has none yet.
func (t *Team) choosePass(j *Job) bool {
	if !j.staged {
		j.pass = &j.task.Plan.Eager
		j.step = j.pass.Program.Early
		return true
	}
	high, ok := t.read(j, j.task.Route.Seats+1)
	if !ok {
		return false
	}
	low, _ := t.read(j, j.task.Route.Seats) // The leader wrote it first.
	j.turn, j.pass, j.step = uint64(high)<<arena.PayloadBits|uint64(low), &j.task.Plan.Staged, 0
	return true
}

// grant gives a matched job the next turn, if every holder has finished the last.
func (t *Team) grant(j *Job) bool {
	route := j.task.Route
	turn := &t.counters[route.Turn/4]
	for seat := int(route.Leader); seat < int(route.Seats); seat++ {
		if t.word(j, int(route.Leader), route.Freed, seat).Load() != *turn {
			return false
		}
	}
	*turn++
	row, tag := t.layout.Row(j.task.Slot.Index), j.task.Slot.Tag
	for seat := range int(route.Seats) {
		t.word(j, seat, row, int(route.Seats)).Store(arena.Word(tag, uint32(*turn&arena.PayloadMask)))
		t.announce(j, seat, int(route.Seats)+1, uint32(*turn>>arena.PayloadBits))
	}
	return true
}

// release gives back the job's credits, its turn and its slot.
func (t *Team) release(j *Job) {
	route := j.task.Route
	for seat, header := range j.headers[:j.heard] {
		if arena.HasCredit(header) {
			t.ack(j, seat, header>>arena.OfferShift, int(route.Seat)).Store(header & arena.UseMask)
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
