package gpu

import (
	"unsafe"

	"dfccl/gocore/cuda"
	"dfccl/gocore/gpu/abi"
	"dfccl/gocore/match"
	"dfccl/gocore/share"
	"dfccl/gocore/shm"
	"dfccl/gocore/task"
	"dfccl/gocore/timeline"
)

// entry is the host's side of a record.
type entry struct {
	task.Task
	succession
	team    *Team
	work    *Work // Nil for a blocking call.
	op      abi.Op
	extents extentTable
	loans   [2]*share.Loan // Of its input and output.
	// lead holds the count of a blocking batch, and is not reused while it has followers, itself included.
	lead      *entry
	followers int
	graph     *cuda.GraphLife // If captured.
	streams   task.Streams
	heldIn    uint64        // The Sequence of streams.Holds.
	spinners  []task.Stream // The streams that have a kernel waiting for it.
	// after is the place of the operation that it is held behind, or nil.
	after        *match.Place
	afterTag     uint64
	firstInGraph bool
	parked       bool // A stream makes attempts at it, so a daemon is only the fallback.
	at           int  // In Engine.pending.
	record       uint16
}

// warm takes a spare entry's cache lines back from the watcher, while the caller is busy launching.
func (en *entry) warm() {
	for at := uintptr(0); at < unsafe.Sizeof(*en); at += 64 {
		shm.Claim(unsafe.Add(unsafe.Pointer(en), at))
	}
}

func (en *entry) place() *match.Place { return en.team.table.Place(en.Slot.Index, int(en.Route.Seat)) }

// replay returns the tag of a captured entry's latest replay, and whether that is under way.
func (en *entry) replay() (uint64, bool) {
	tag, phase := en.place().Load()
	return tag, tag >= en.op.FirstTag && phase <= match.Queued
}

func (en *entry) markAwaited() {
	if !en.streams.Awaited && !en.Captured {
		en.streams.Awaited = true
		en.Entry.Mark(timeline.StreamWaits)
		if en.owesResult() {
			en.team.awaited++
		}
	}
}

// hold notes that a stream is now behind the entry.
func (en *entry) hold(stream task.Stream, sequence uint64) {
	if en.streams.HeldAt == 0 || en.streams.Holds != stream {
		en.streams.Holds, en.streams.HeldAt, en.heldIn = stream, en.team.engine.ticket, sequence
	}
}

// owesResult reports whether a stream would go on with a wrong result if the entry were abandoned.
func (en *entry) owesResult() bool { return en.streams.Awaited && !en.onlyGives() }

func (en *entry) onlyGives() bool {
	table := en.team.table
	if en.Errand != nil {
		return en.OnlyGives(table.Seated[table.Rank])
	}
	return en.OnlyGives(table.Rank)
}

// retire ends a pending entry.
func (e *Engine) retire(en *entry, err error) {
	last := e.pending[len(e.pending)-1]
	e.pending[en.at], last.at = last, en.at
	e.pending = e.pending[:len(e.pending)-1]
	if en.team.pending--; en.IsPart() {
		en.team.parts--
	}
	if last := en.team.lastOf(en); *last == en {
		*last = nil
	}
	if en.owesResult() {
		en.team.awaited--
		en.team.lost = en.team.lost || err != nil
	}
	en.team.dropped = en.team.dropped || err != nil && !en.onlyGives()
	en.Entry.End(err)
	if en.work != nil {
		en.work.End(err)
	}
	e.recycle(en)
}

func (e *Engine) recycle(en *entry) {
	e.extents.put(en.extents)
	e.spinners.dismiss(en)
	en.team, en.work, en.graph, en.extents, en.streams = nil, nil, nil, extentTable{}, task.Streams{}
	if en.Errand != nil {
		en.Errand.Retire()
	}
	en.parked, en.Errand = false, nil
	en.returnLoans()
	lead := en.lead
	if en.lead = nil; lead != en {
		e.spare = append(e.spare, en)
	}
	if lead != nil {
		if lead.followers--; lead.followers == 0 {
			e.spare = append(e.spare, lead)
		}
	}
}
