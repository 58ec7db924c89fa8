package gpu

import (
	"time"

	"golang.org/x/sys/unix"

	"dfccl/gocore/call"
	"dfccl/gocore/fault"
	"dfccl/gocore/shm"
	"dfccl/gocore/timeline"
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
		captured, stopped, now := w.entry.Captured, t.stopped, time.Now()
		w.entry.Entry.Mark(timeline.ThreadWaits)
		if w.entry.movable() {
			e.rouseDaemon(int(w.entry.op.Lanes))
		}
		if now.Sub(began) >= awake {
			w.entry.Blocked = unix.Gettid()
		}
		e.mu.Unlock()

		if stopped == nil {
			stoppedAt = now
		} else if stoppedAt.IsZero() {
			stoppedAt = began
		}
		switch err := interrupt.Poll(&asked, now); {
		case captured:
			return errCaptured
		case err != nil:
			e.mu.Lock()
			if !w.Ended() {
				w.entry.Blocked = 0
			}
			e.mu.Unlock()
			return err
		case now.Sub(stoppedAt) > Patience:
			return stopped // Its stream is held up, so no kernel has seen it.
		default:
			shm.Nap(min(now.Sub(began)/32, slowest))
		}
	}
}
