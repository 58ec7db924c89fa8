package main

import (
	"sync"
	"sync/atomic"
)

// lastHandle is shared by all kinds, so that no handle is ever valid twice.
var lastHandle atomic.Uint64

// handles stands in for pointers, which C may not keep and which could go stale.
type handles[T any] struct {
	mu     sync.RWMutex
	values map[uint64]*T
}

func (h *handles[T]) add(value *T) uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.values == nil {
		h.values = map[uint64]*T{}
	}
	handle := lastHandle.Add(1)
	h.values[handle] = value
	return handle
}

func (h *handles[T]) get(handle uint64) *T {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.values[handle]
}

func (h *handles[T]) remove(handle uint64) *T {
	h.mu.Lock()
	defer h.mu.Unlock()
	value := h.values[handle]
	delete(h.values, handle)
	return value
}
