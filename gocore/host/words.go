package host

import (
	"iter"
	"sync/atomic"
	"unsafe"

	"dfccl/gocore/arena"
	"dfccl/gocore/shm"
	"dfccl/gocore/task"
)

// A processor can read a peer's arena as cheaply as its own, but a cache line that several
// write goes round them one by one. So here a seat keeps in its own arena the words that a
// GPU would push: its part of each row, and all of a collective's acks, signals and freed turns.

func (t *Team) at(j *Job, seat int, offset uint64) unsafe.Pointer {
	return unsafe.Add(t.arenas, uint64(j.task.Route.Rank(seat))*t.layout.Bytes+offset)
}

func (t *Team) rowWord(j *Job, writer, index int) *atomic.Uint64 {
	return (*atomic.Uint64)(t.at(j, writer, uint64(t.layout.Row(j.task.Slot.Index))+8*uint64(index)))
}

// between returns whose arena holds what one seat tells another, and its index there.
func between(route *arena.Route, from, to int) (holder, index int) {
	if route.Paired != 0 {
		return to, from
	}
	return from, to
}

func (t *Team) word(j *Job, base uint32, from, to int) *atomic.Uint64 {
	holder, index := between(j.task.Route, from, to)
	return (*atomic.Uint64)(t.at(j, holder, uint64(base)+8*uint64(index)))
}

func (t *Team) ack(j *Job, credit uint32, from, to int) *atomic.Uint32 {
	route := j.task.Route
	holder, index := between(route, from, to)
	return (*atomic.Uint32)(t.at(j, holder, uint64(route.Acks+4*(credit*uint32(route.Seats)+uint32(index)))))
}

// fence orders all earlier accesses before all later ones.
func (t *Team) fence() { t.fences.Add(1) }

// announce stores a word in the job's row, after all earlier stores, and wakes the seats, which
// may not be looking there.
func (t *Team) announce(j *Job, index int, payload uint32) {
	route, slot := j.task.Route, j.task.Slot
	t.rowWord(j, int(route.Seat), index).Store(arena.Word(slot.Tag, payload))
	for seat := range int(route.Seats) {
		rank := route.Rank(seat)
		t.table.News(rank).Post(slot.Index)
		t.table.Member(rank).Bell.Ring()
	}
}

// signal stores a word for each of some seats, after all earlier stores, and wakes them.
func (t *Team) signal(j *Job, base uint32, seats, value uint64) {
	route := j.task.Route
	for seat := range each(seats) {
		shm.Publish(t.word(j, base, int(route.Seat), seat), value)
	}
	t.fence()
	for seat := range each(seats) {
		t.table.Member(route.Rank(seat)).Bell.Ring()
	}
}

func each(seats uint64) iter.Seq[int] { return task.Ranks(seats).All() }
