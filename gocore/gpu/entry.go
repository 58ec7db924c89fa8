package gpu

import (
	"dfccl/gocore/cuda"
	"dfccl/gocore/gpu/abi"
	"dfccl/gocore/match"
	"dfccl/gocore/task"
)

// entry is the host's side of a record.
type entry struct {
	task.Task
	team     *Team
	work     *Work // Nil for a blocking call.
	op       abi.Op
	extents  extentTable
	graph    *cuda.GraphLife // If captured.
	awaited  bool
	spinners []spinner // The streams that have a kernel waiting for it.
	// holds is the latest stream to be ordered behind it, if holdsOne.
	holds    spinner
	holdsOne bool
	// after is the place of the operation that it is held behind, or nil.
	after        *match.Place
	afterTag     uint64
	firstInGraph bool
	at           int // In Engine.pending.
	record       uint16
}

func (en *entry) place() *match.Place { return en.team.table.Place(en.Slot.Index, int(en.Route.Seat)) }

// replay returns the tag of a captured entry's latest replay, and whether that is under way.
func (en *entry) replay() (uint64, bool) {
	tag, phase := en.place().Load()
	return tag, tag >= en.op.FirstTag && phase <= match.Queued
}

func (en *entry) markAwaited() {
	if !en.awaited && !en.Captured {
		en.awaited = true
		if en.owesResult() {
			en.team.awaited++
		}
	}
}

// owesResult reports whether a stream would go on with a wrong result if the entry were abandoned.
func (en *entry) owesResult() bool { return en.awaited && !en.OnlyGives(en.team.table.Rank) }

// retire ends a pending entry.
func (e *Engine) retire(en *entry, err error) {
	last := e.pending[len(e.pending)-1]
	e.pending[en.at], last.at = last, en.at
	e.pending = e.pending[:len(e.pending)-1]
	en.team.pending--
	if last := en.team.lastOf(en); *last == en {
		*last = nil
	}
	if en.owesResult() {
		en.team.awaited--
		en.team.lost = en.team.lost || err != nil
	}
	if en.work != nil {
		en.work.End(err)
	}
	e.recycle(en)
}

func (e *Engine) recycle(en *entry) {
	e.extents.put(en.extents)
	e.spinners.dismiss(en)
	en.team, en.work, en.graph, en.extents, en.awaited, en.holdsOne = nil, nil, nil, extentTable{}, false, false
	e.spare = append(e.spare, en)
}
