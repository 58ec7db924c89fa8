package gpu

import (
	"dfccl/gocore/cuda"
	"dfccl/gocore/fault"
	"dfccl/gocore/gpu/abi"
)

// crowd is how many operations, submitted in a burst, are left to a wide daemon. Their order
// differs between ranks, so a wait that brought blocks for its own would only get in the way.
const crowd = 4

// Order holds a stream until up to MaxFused operations of the engine have ended.
func (e *Engine) Order(stream cuda.Stream, works ...*Work) error {
	e.quiet.RLock()
	defer e.quiet.RUnlock()
	return e.order(stream, works...)
}

// orderOrGiveUp is for a blocking call, whose caller takes the buffers back on hearing of a failure.
func (w *Work) orderOrGiveUp(stream cuda.Stream) error {
	t := w.team
	err := t.engine.order(stream, w)
	if err != nil && !w.Ended() {
		t.Abort(t.table.Fail(err))
		t.LetGo()
	}
	return err
}

// await is how a stream is to wait for one operation.
type await struct {
	work     *Work
	volume   uint64
	attempts int
	spins    bool
}

func (e *Engine) order(stream cuda.Stream, works ...*Work) error {
	sequence, capturing, err := e.Context.Capture(stream)
	if err != nil {
		return fault.New(fault.Invalid, "the stream cannot be used: %v", err)
	}
	var batch abi.Batch
	var awaits [MaxFused]await
	on := e.Identify(uintptr(stream))

	e.mu.Lock()
	e.drain()
	for _, w := range works {
		if err := w.check(stream, capturing); err != nil {
			e.mu.Unlock()
			return err
		}
	}
	crowded := e.burst >= crowd && !capturing
	for _, w := range works {
		if w.Ended() {
			continue
		}
		en := w.entry
		en.markAwaited()
		a := await{work: w, volume: en.Plan.Volume, spins: capturing || w.team.admit(en, on)}
		if !capturing {
			a.attempts = w.team.attempts(en)
		}
		en.parked, crowded = a.attempts > 0, crowded && a.spins && a.attempts == 0
		awaits[batch.Count], batch.Ops[batch.Count] = a, en.op
		batch.Count++
	}
	e.waited = true
	e.latest = nil // A blocking call before this wait must report its end, or it would seem to hold the stream.
	e.mu.Unlock()

	if crowded && batch.Count > 1 {
		err = e.launchBatch(&batch, abi.RoleAwait, stream)
	} else if crowded && batch.Count == 1 {
		err = e.launch(&abi.Launch{Op: batch.Ops[0]}, abi.RoleAwait, 1, abi.Threads, stream)
	} else {
		for i := uint32(0); i < batch.Count && err == nil; i++ {
			err = e.launchAwait(&abi.Launch{Op: batch.Ops[i]}, awaits[i], stream)
		}
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	for _, a := range awaits[:batch.Count] {
		if w := a.work; err == nil && !w.Ended() && capturing == w.entry.Captured {
			e.ticket += 2 // A hold that is later than its operation's ticket is known to have been launched.
			w.entry.hold(on, sequence)
		}
	}
	return err
}

// check returns why a stream may not wait for the work.
func (w *Work) check(stream cuda.Stream, capturing bool) error {
	if w.Ended() {
		return w.Err()
	}
	if w.team.noticeFailure(); w.team.stopped != nil {
		return w.team.stopped
	}
	if en := w.entry; en.Captured && (!capturing || en.Stream != uintptr(stream)) {
		return errCaptured
	}
	return nil
}

func (e *Engine) launchAwait(l *abi.Launch, a await, stream cuda.Stream) error {
	if a.spins {
		if err := a.work.team.park(l, a.attempts, stream); err != nil {
			return err
		}
		return e.launchBlocking(l, abi.RoleAwaitGate, abi.RoleAwait, a.volume, stream)
	}
	if err := e.launchBlocking(l, abi.RoleAwaitGate, abi.RoleAwait, a.volume, e.standIn); err != nil {
		return err
	}
	// The kernel went first. Whichever one heads the stand-in stream serves every operation.
	return e.Context.WaitValue(stream, e.endedAt(l.Op.Record), l.Op.Ticket)
}
