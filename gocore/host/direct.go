package host

import (
	"unsafe"

	"dfccl/gocore/arena"
	"dfccl/gocore/heap"
	"dfccl/gocore/match"
)

// peerHeap is what a team knows of one rank's heap.
type peerHeap struct {
	view  *heap.View
	start unsafe.Pointer
	tried uint64 // The most that has been asked of the view, or that it gave.
}

// Share gives the team a rank's heap, before the first operation. The view must last as long as
// the arenas. Without one, that rank's inputs are staged.
func (t *Team) Share(rank int, view *heap.View) { t.heaps[rank].view = view }

// Direct counts the operations that offered this rank's input to be read in place.
func (t *Team) Direct() uint64 { return t.direct.Load() }

// mapHeaps maps as much of each seat's heap as that seat would like to offer, and tells it so.
func (t *Team) mapHeaps(route *arena.Route) {
	for seat := range int(route.Seats) {
		rank := route.Rank(seat)
		h, wanted := &t.heaps[rank], t.table.Member(rank).HeapWanted.Load()
		if wanted <= h.tried || h.view == nil || seat == int(route.Seat) {
			continue
		}
		start, length := h.view.Reach(wanted)
		if h.tried = max(wanted, length); start != nil {
			h.start = start
			t.table.Member(t.table.Rank).HeapsMapped[rank].Store(uint32(length / match.HeapUnit))
		}
	}
}

// inputWord says where a seat's input lies in its heap. The seat's header publishes it. It holds
// the complement, which no tag matches: a pair's lies where a collective has a header or a grant.
func (t *Team) inputWord(j *Job, seat int) *uint64 {
	index := int(j.task.Route.Seats) + arena.GrantWords + seat
	return (*uint64)(t.at(j, seat, uint64(t.layout.Row(j.task.Slot.Index))+8*uint64(index)))
}

// lend reports whether a job can offer its direct pass. If only a mapping is missing, it asks for
// that, and a later job will find it.
func (t *Team) lend(j *Job) bool {
	route := j.task.Route
	t.mapHeaps(route)
	if (j.task.Plan.Apart || !j.task.Kind.DirectInPlace()) && j.task.Overlaps() {
		return false
	}
	readers := uint64(j.task.Plan.Direct.Program.Readers)
	if readers == 0 {
		return true
	}
	offset, ok := heap.Locate(uintptr(j.task.Input), j.task.InputBytes)
	if !ok {
		return false
	}
	end := offset + j.task.InputBytes
	if wanted := &t.table.Member(t.table.Rank).HeapWanted; wanted.Load() < end {
		wanted.Store(end)
	}
	for seat := range each(readers) {
		reader := t.table.Member(route.Rank(seat))
		if uint64(reader.HeapsMapped[t.table.Rank].Load())*match.HeapUnit < end {
			return false
		}
	}
	*t.inputWord(j, int(route.Seat)) = ^offset
	j.lent = true
	t.direct.Add(1)
	return true
}

// direct reports whether the seats of a matched job read each other's inputs.
func (j *Job) direct() bool { return j.directs == j.task.Route.Seats }

func (t *Team) remoteInput(j *Job, seat int) unsafe.Pointer {
	return unsafe.Add(t.heaps[j.task.Route.Rank(seat)].start, ^*t.inputWord(j, seat))
}

// withdraw takes back the offer of a job that is given up, before its program can reuse the input.
func (t *Team) withdraw(j *Job) {
	if j.lent {
		t.rowWord(j, int(j.task.Route.Seat), int(j.task.Route.Seat)).Store(arena.Word(j.task.Slot.Tag, arena.OfferSoon<<arena.OfferShift))
	}
}

// offersStand reports whether all that a direct pass has read was still on offer.
func (t *Team) offersStand(j *Job) bool {
	t.fence()
	for seat := range int(j.task.Route.Seats) {
		if _, ok := t.header(j, seat); !ok {
			return false
		}
	}
	return true
}
