package main

import (
	"sync"
	"sync/atomic"
)

// lastHandle is shared by all kinds, so that no handle is ever valid twice.
var lastHandle atomic.Uint64

// handles stands in for pointers, which C may not keep and which could go stale. A handle
// lies in the cell that its low bits name, where a look-up takes no lock, unless that is taken.
type handles[T any] struct {
	cells [256]atomic.Pointer[cell[T]]

	mu     sync.RWMutex
	others map[uint64]*T
}

type cell[T any] struct {
	handle uint64
	value  *T
}

func (h *handles[T]) add(value *T) uint64 {
	handle := lastHandle.Add(1)
	if home := &h.cells[uint8(handle)]; home.Load() == nil && home.CompareAndSwap(nil, &cell[T]{handle, value}) {
		return handle
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.others == nil {
		h.others = map[uint64]*T{}
	}
	h.others[handle] = value
	return handle
}

func (h *handles[T]) get(handle uint64) *T {
	if c := h.cells[uint8(handle)].Load(); c != nil && c.handle == handle {
		return c.value
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.others[handle]
}

func (h *handles[T]) remove(handle uint64) *T {
	home := &h.cells[uint8(handle)]
	if c := home.Load(); c != nil && c.handle == handle && home.CompareAndSwap(c, nil) {
		return c.value
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	value := h.others[handle]
	delete(h.others, handle)
	return value
}
