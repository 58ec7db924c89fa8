package gpu

import (
	"time"

	"dfccl/gocore/call"
	"dfccl/gocore/cuda"
	"dfccl/gocore/fault"
	"dfccl/gocore/gpu/abi"
	"dfccl/gocore/shm"
)

// Work is an operation that was submitted without waiting. A captured one ends with its graph.
type Work struct {
	call.Work
	team  *Team
	entry *entry // Valid under the engine's lock, until the work has ended.
}

// Poll takes in the completion queue, so that Ended is up to date.
func (w *Work) Poll() {
	if e := w.team.engine; !w.Ended() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.drain()
	}
}

// Order holds a stream until the operation has ended.
func (w *Work) Order(stream cuda.Stream) error {
	t, e := w.team, w.team.engine
	e.quiet.RLock()
	defer e.quiet.RUnlock()
	e.mu.Lock()
	e.drain()
	if w.Ended() {
		e.mu.Unlock()
		return w.Err()
	}
	t.noticeFailure()
	en, err := w.entry, t.stopped
	l, volume, captured := abi.Launch{Op: en.op}, en.Plan.Volume, en.Captured
	if err == nil && captured && en.Stream != uintptr(stream) {
		err = errCaptured
	}
	if err == nil {
		en.markAwaited()
	}
	e.mu.Unlock()
	if err != nil {
		return err
	}
	if captured {
		if _, capturing, _ := e.Context.Capture(stream); !capturing {
			return errCaptured
		}
	}
	return e.launchBlocking(&l, abi.RoleAwaitGate, abi.RoleAwait, volume, stream)
}

var errCaptured = fault.New(fault.Invalid,
	"an operation that was captured in a graph can only be waited for in that capture, on the stream that submitted it")

// Wait blocks the thread until the operation has ended. It starts the daemon itself,
// which is quicker than the watcher.
func (w *Work) Wait(interrupt call.Interrupt) error {
	const awake = 500 * time.Microsecond
	t, e := w.team, w.team.engine
	var asked, stoppedAt time.Time
	for began := time.Now(); ; {
		e.mu.Lock()
		e.drain()
		if w.Ended() {
			e.mu.Unlock()
			return w.Err()
		}
		captured, stopped, width := w.entry.Captured, t.stopped, 0
		if w.entry.movable() {
			width = e.reserveDaemon(w.entry.Plan.Lanes)
		}
		e.mu.Unlock()
		e.startDaemon(width)

		now := time.Now()
		if stopped == nil {
			stoppedAt = now
		} else if stoppedAt.IsZero() {
			stoppedAt = began
		}
		switch err := interrupt.Poll(&asked, now); {
		case captured:
			return errCaptured
		case err != nil:
			return err
		case now.Sub(stoppedAt) > patience:
			return stopped // Its stream is held up, so no kernel has seen it.
		case now.Sub(began) < awake:
			shm.Yield()
		default:
			var nap shm.Bell // Finer than the runtime's timers.
			nap.Sleep(0, min(now.Sub(began)/16, slowest))
		}
	}
}
