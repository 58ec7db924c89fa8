package gpu

import (
	"time"

	"golang.org/x/sys/unix"

	"dfccl/gocore/call"
	"dfccl/gocore/cuda"
	"dfccl/gocore/fault"
	"dfccl/gocore/gpu/abi"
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

// Order holds a stream until the operation has ended.
func (w *Work) Order(stream cuda.Stream) error {
	w.team.engine.quiet.RLock()
	defer w.team.engine.quiet.RUnlock()
	return w.order(stream)
}

// orderOrGiveUp is for a blocking call, whose caller takes the buffers back on hearing of a failure.
func (w *Work) orderOrGiveUp(stream cuda.Stream) error {
	err := w.order(stream)
	if t := w.team; err != nil && !w.Ended() {
		t.Abort(t.table.Fail(err))
		t.LetGo()
	}
	return err
}

func (w *Work) order(stream cuda.Stream) error {
	t, e := w.team, w.team.engine
	_, capturing, err := e.Context.Capture(stream)
	if err != nil {
		return fault.New(fault.Invalid, "the stream cannot be used: %v", err)
	}
	e.mu.Lock()
	e.drain()
	if w.Ended() {
		e.mu.Unlock()
		return w.Err()
	}
	t.noticeFailure()
	en := w.entry
	switch {
	case t.stopped != nil:
		err = t.stopped
	case en.Captured && (!capturing || en.Stream != uintptr(stream)):
		err = errCaptured
	}
	if err != nil {
		e.mu.Unlock()
		return err
	}
	en.markAwaited()
	l, volume, spins := abi.Launch{Op: en.op}, en.Plan.Volume, capturing || t.admit(en, e.Identify(uintptr(stream)))
	e.mu.Unlock()
	if spins {
		err = e.launchBlocking(&l, abi.RoleAwaitGate, abi.RoleAwait, volume, stream)
	} else if err = e.launchBlocking(&l, abi.RoleAwaitGate, abi.RoleAwait, volume, e.standIn); err == nil {
		// The kernel went first. Whichever one heads the stand-in stream serves every operation.
		err = e.Context.WaitValue(stream, e.endedAt(l.Op.Record), l.Op.Ticket)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil && !w.Ended() && capturing == en.Captured {
		e.ticket += 2 // A hold that is later than its operation's ticket is known to have been launched.
		en.hold(e.Identify(uintptr(stream)))
	}
	return err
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
