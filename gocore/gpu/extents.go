package gpu

import (
	"sync"
	"unsafe"

	"dfccl/gocore/cuda"
	"dfccl/gocore/plan"
)

// extentTable is pinned memory for the pieces of one uneven all-to-all.
type extentTable struct {
	pieces *[2 * plan.MaxSeats]plan.Extent
	at     cuda.Ptr
}

// extentPool grows to the most tables ever in flight. Pinning does not wait for
// resident kernels, but unpinning does.
type extentPool struct {
	mu    sync.Mutex
	spare []extentTable
}

func (p *extentPool) get(e *Engine) (extentTable, error) {
	p.mu.Lock()
	if last := len(p.spare) - 1; last >= 0 {
		defer p.mu.Unlock()
		table := p.spare[last]
		p.spare = p.spare[:last]
		return table, nil
	}
	p.mu.Unlock()

	type batch [128][2 * plan.MaxSeats]plan.Extent
	memory, at, err := e.PinFresh(uint64(unsafe.Sizeof(batch{})))
	if err != nil {
		return extentTable{}, err
	}
	tables := (*batch)(memory)
	for i := 1; i < len(tables); i++ {
		p.put(extentTable{&tables[i], at + cuda.Ptr(uintptr(i)*unsafe.Sizeof(tables[0]))})
	}
	return extentTable{&tables[0], at}, nil
}

func (p *extentPool) put(table extentTable) {
	if table.pieces == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spare = append(p.spare, table)
}
