package gpu

import (
	"sync/atomic"

	"dfccl/gocore/cuda"
	"dfccl/gocore/gpu/abi"
)

// Mark is a place in a stream. Unlike an event, it can be polled with no CUDA call.
type Mark struct {
	engine *Engine
	table  extentTable // Borrowed for its pinned memory, until the stream has passed.
}

// Mark puts a mark at the end of a stream.
func (e *Engine) Mark(stream cuda.Stream) (*Mark, error) {
	table, err := e.extents.get(e)
	if err != nil {
		return nil, err
	}
	table.pieces[0].Offset = 0
	l := abi.Launch{Op: abi.Op{Rows: [2]uint64{uint64(table.at)}, FirstTag: 1, Route: abi.Route{Seats: 1}}}
	return &Mark{e, table}, e.launch(&l, abi.RoleProbe, 1, narrowThreads, stream)
}

// Passed reports whether the work before the mark has ended. It serves one goroutine.
func (m *Mark) Passed() bool {
	if m.table.pieces != nil && atomic.LoadUint64(&m.table.pieces[0].Offset) != 0 {
		m.engine.extents.put(m.table)
		m.table = extentTable{}
	}
	return m.table.pieces == nil
}
