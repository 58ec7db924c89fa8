package call

import (
	"sync"
	"sync/atomic"
)

// Work is the outcome of an operation that was submitted without waiting.
type Work struct {
	ended atomic.Bool
	err   error // Set before ended.

	mu        sync.Mutex
	callbacks []func(error)
}

// End records the outcome. The executor calls it once, when it has let go of the buffers.
func (w *Work) End(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = err
	w.ended.Store(true)
	for _, callback := range w.callbacks {
		start(callback, err)
	}
	w.callbacks = nil
}

var started, returned atomic.Uint64

func start(callback func(error), err error) {
	started.Add(1)
	go func() {
		defer returned.Add(1)
		callback(err)
	}()
}

// Callbacks returns how many callbacks this process has started, and whether all have returned.
func Callbacks() (count uint64, idle bool) {
	done := returned.Load()
	count = started.Load()
	return count, count == done
}

// Ended reports whether the operation has finished or failed.
func (w *Work) Ended() bool { return w.ended.Load() }

// Err returns the failure of an operation that has ended, and otherwise nil.
func (w *Work) Err() error {
	if !w.Ended() {
		return nil
	}
	return w.err
}

// HasCallbacks reports whether any callback is still to be called.
func (w *Work) HasCallbacks() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.callbacks) > 0
}

// Notify calls callback once the operation has ended. Each callback has a
// goroutine of its own, so it may wait for another operation.
func (w *Work) Notify(callback func(error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended.Load() {
		start(callback, w.err)
		return
	}
	w.callbacks = append(w.callbacks, callback)
}
