package gpu

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"dfccl/gocore/arena"
	"dfccl/gocore/cuda"
	"dfccl/gocore/match"
	"dfccl/gocore/share"
	"dfccl/gocore/task"
)

// Team is one rank's GPU executor for one communicator.
type Team struct {
	engine     *Engine
	table      *match.Table
	layout     *arena.Layout
	fatality   func(error) // Options.Fatality.
	detour     string
	timeSliced bool
	oneGPU     bool         // Every rank and every arena is on this GPU.
	shares     *share.Group // Nil with a detour.

	arenas, counters, programs, tableAt cuda.Ptr
	stride                              uint64
	undo                                []func() error // Frees the arenas and the table, last first.

	direct           atomic.Uint64
	purse, tinyPurse atomic.Uint32
	// joining keeps in-order operations in the order of their numbers.
	joining sync.Mutex

	// The rest is under the engine's lock.
	last, lastCaptured *entry
	pending            int
	parts              int   // Pending operations that are the proxy's.
	awaited            int   // Pending operations, other than captured ones, whose result a stream waits for.
	stopped            error // Set once.
	// fatal is set if the program may not have heard of stopped, so that no stream may pass a failed operation.
	fatal      bool
	stuckSince time.Time   // When a stream was first seen to be held up by a fatal stop.
	lost       bool        // A stream has passed a failed operation.
	dropped    bool        // An operation has ended without its result.
	dying      bool        // fatality has been called.
	hold       func(error) // Options.Hold, until Release.
	holding    bool        // hold has been called.
	closed     bool
	wokenAt    time.Time
	woken      bool // At the watcher's latest look.
}

// Engine returns the team's engine.
func (t *Team) Engine() *Engine { return t.engine }

// Layout returns the layout that tasks must be prepared with.
func (t *Team) Layout() *arena.Layout { return t.layout }

// Detour returns why the arenas are in host memory, or "" if they are on the GPUs.
func (t *Team) Detour() string { return t.detour }

// Direct counts the operations that offered their buffers for use in place.
func (t *Team) Direct() uint64 { return t.direct.Load() }

func (t *Team) arena() cuda.Ptr { return t.arenas + cuda.Ptr(uint64(t.table.Rank)*t.stride) }

// Each calls visit on the tasks that are under way, with their places in the
// streams. A captured task is under way only during a replay, and has that replay's tag.
func (t *Team) Each(visit func(*task.Task, task.Streams)) {
	e := t.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	e.reap()
	for _, en := range e.pending {
		if en.team != t || en.IsPart() {
			continue
		}
		if en.Blocked == 0 && en.work != nil && en.work.HasCallbacks() {
			en.Blocked = task.Unseen
		}
		if !en.Captured {
			visit(&en.Task, en.streams)
		} else if tag, replaying := en.replay(); replaying {
			if tag != en.Slot.Tag {
				en.Slot.Tag, en.Seen = tag, time.Time{}
			}
			visit(&en.Task, task.Streams{Awaited: true})
		}
	}
}

// Abort makes the kernels give up the team's operations, and lets the streams go on unless they are to be held.
func (t *Team) Abort(err error) {
	t.engine.mu.Lock()
	defer t.engine.mu.Unlock()
	t.abort(err)
}

func (t *Team) abort(err error) {
	t.stop(err, false)
	t.fatal = t.dying || t.hold != nil
}

// Release lets go of the streams that a failure holds, and holds none from now on.
func (t *Team) Release() {
	t.engine.mu.Lock()
	defer t.engine.mu.Unlock()
	if t.noticeFailure(); t.hold != nil {
		t.hold, t.fatal = nil, false
		t.engine.bell.Ring()
	}
}

// Holding reports whether a failure has held a stream.
func (t *Team) Holding() bool {
	t.engine.mu.Lock()
	defer t.engine.mu.Unlock()
	return t.holding
}

func (t *Team) stop(err error, fatal bool) {
	if t.stopped == nil {
		t.stopped, t.fatal = err, fatal
	}
	t.engine.bell.Ring()
}

// Close gives up what is still pending, and frees the team if that can be done
// without waiting for another team's operations. It returns the failure of any
// operation that a stream has waited for.
//
// Replays may have been launched that no stream has reached, so a sound team that only
// graphs still use goes on serving them, if it can. Idle tells when that is over.
func (t *Team) Close(cause error, servesGraphs bool) error {
	e := t.engine
	e.mu.Lock()
	e.reap()
	t.noticeFailure()
	if t.pending == 0 || t.holdsBuffers() || !servesGraphs {
		t.stop(cause, t.fatality != nil)
	}
	t.letGo()
	for _, en := range e.pending {
		if en.team == t && en.Captured && en.work != nil {
			en.work.End(nil) // Nothing can be done with its handle any more.
			en.work = nil
		}
	}
	var err error
	if t.lost || t.awaited > 0 {
		err = t.stopped
	}
	t.closed = true
	e.mu.Unlock()
	collectAll()
	if t.shares != nil {
		t.shares.Close()
	}
	return err
}

// LetGo waits until the kernels of a stopped team have given its operations up. That takes
// less than Patience, unless their stream is held up. It does not wait for Release.
func (t *Team) LetGo() {
	t.engine.mu.Lock()
	defer t.engine.mu.Unlock()
	t.letGo()
}

func (t *Team) letGo() {
	e := t.engine
	for deadline := time.Now().Add(Patience); t.hold == nil && t.holdsBuffers() && time.Now().Before(deadline); e.reap() {
		e.mu.Unlock()
		time.Sleep(100 * time.Microsecond)
		e.mu.Lock()
	}
}

// Dropped reports whether some operation has ended without its result.
func (t *Team) Dropped() bool {
	t.engine.mu.Lock()
	defer t.engine.mu.Unlock()
	return t.dropped
}

// Idle reports whether the team will start no more work.
func (t *Team) Idle() bool {
	t.engine.mu.Lock()
	defer t.engine.mu.Unlock()
	return t.stopped != nil || t.pending == 0
}

func (t *Team) holdsBuffers() bool {
	return slices.ContainsFunc(t.engine.pending, func(en *entry) bool { return en.team == t && !en.Captured })
}

// whenQuiet makes calls that wait for resident kernels, if no operation is pending on the
// context and no graph holds one. They block launches meanwhile, so at any other time
// they could hold up a peer.
func (e *Engine) whenQuiet(calls func()) bool {
	if e.busy() || !e.quiet.TryLock() {
		return false
	}
	defer e.quiet.Unlock()
	if e.busy() {
		return false
	}
	calls()
	return true
}

func (e *Engine) busy() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.reap()
	return len(e.pending) > 0
}

// collectAll frees the closed teams once no context has an operation pending. Every context maps pinned
// memory, so to unpin it may wait for a stream of another rank, which may in turn wait for this thread.
// All must therefore stay quiet throughout.
func collectAll() {
	engines.Lock() // Two callers would each find some context taken by the other.
	defer engines.Unlock()
	all := slices.Collect(maps.Values(engines.byContext))
	whenAllQuiet(all, func() {
		for _, e := range all {
			e.collect()
		}
	})
}

func whenAllQuiet(all []*Engine, calls func()) {
	if len(all) == 0 {
		calls()
	} else {
		all[0].whenQuiet(func() { whenAllQuiet(all[1:], calls) })
	}
}

// collect frees the closed teams. The context is quiet.
func (e *Engine) collect() {
	e.mu.Lock()
	var closed []*Team
	e.teams = slices.DeleteFunc(e.teams, func(t *Team) bool {
		if t.closed {
			closed = append(closed, t)
			t.table.Member(t.table.Rank).Wake.Store(1) // The watcher will not, and a wake may have been lost.
		}
		return t.closed
	})
	e.mu.Unlock()
	// A block may still be looking at the last operation. The first two steps wait for it,
	// and unlike a device sync they spoil no capture. If one fails, the rest stays mapped.
	for _, t := range closed {
		if e.Context.Free(t.counters) != nil || e.Context.Unpin(t.pinned()) != nil {
			continue
		}
		for _, undo := range slices.Backward(t.undo) {
			if undo() != nil {
				break
			}
		}
	}
}

func (t *Team) pinned() []byte { return t.table.Region.Bytes[:match.PinnedBytes(t.table.Size)] }

// Share returns the fewest lanes of any open team, or 0 if there is none. A new team's
// ranks may share the GPU with ranks that only an older team knows of.
func (e *Engine) Share() (lanes int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, t := range e.teams {
		if !t.closed && t.stopped == nil && (lanes == 0 || t.layout.Machine.Lanes < lanes) {
			lanes = t.layout.Machine.Lanes
		}
	}
	return lanes
}
