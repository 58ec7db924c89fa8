package gpu

import (
	"slices"
	"time"

	"dfccl/gocore/arena"
	"dfccl/gocore/cuda"
	"dfccl/gocore/match"
	"dfccl/gocore/task"
)

// Team is one rank's GPU executor for one communicator.
type Team struct {
	engine *Engine
	table  *match.Table
	layout *arena.Layout
	raise  bool
	detour string

	arenas, counters, programs, tableAt cuda.Ptr
	stride                              uint64
	undo                                []func() error // Frees them, last first.

	// The rest is under the engine's lock.
	pending int
	awaited int   // Pending operations, other than captured ones, that a stream waits for.
	stopped error // Set once.
	// fatal is set if the program may not have heard of stopped, so that no stream may pass a failed operation.
	fatal      bool
	stuckSince time.Time // When a stream was first seen to be held up by a fatal stop.
	lost       bool      // A stream has passed a failed operation.
	closed     bool
}

// Engine returns the team's engine.
func (t *Team) Engine() *Engine { return t.engine }

// Layout returns the layout that tasks must be prepared with.
func (t *Team) Layout() *arena.Layout { return t.layout }

// Detour returns why the arenas are in host memory, or "" if they are on the GPUs.
func (t *Team) Detour() string { return t.detour }

func (t *Team) arena() cuda.Ptr { return t.arenas + cuda.Ptr(uint64(t.table.Rank)*t.stride) }

// Each calls visit on the tasks that are under way, and says whether a stream waits
// for each. A captured task is under way only during a replay, and has that replay's tag.
func (t *Team) Each(visit func(op *task.Task, awaited bool)) {
	e := t.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	e.reap()
	for _, en := range e.pending {
		if en.team != t {
			continue
		}
		if !en.Captured {
			visit(&en.Task, en.awaited)
		} else if tag, replaying := en.replay(); replaying {
			if tag != en.Slot.Tag {
				en.Slot.Tag, en.Seen = tag, time.Time{}
			}
			visit(&en.Task, true)
		}
	}
}

// Abort makes the kernels give up the team's operations, and lets the streams go on.
func (t *Team) Abort(err error) {
	t.engine.mu.Lock()
	defer t.engine.mu.Unlock()
	t.stop(err, false)
	t.fatal = false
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
func (t *Team) Close(cause error) error {
	e := t.engine
	e.mu.Lock()
	t.noticeFailure()
	t.stop(cause, !t.raise)
	// A pending operation ends within a kernel's patience, unless its stream is held up.
	for deadline := time.Now().Add(patience); t.pending > 0 && time.Now().Before(deadline) && t.holdsBuffers(); e.reap() {
		e.mu.Unlock()
		time.Sleep(100 * time.Microsecond)
		e.mu.Lock()
	}
	var err error
	if t.lost || t.awaited > 0 {
		err = t.stopped
	}
	t.closed = true
	e.mu.Unlock()
	e.Collect()
	return err
}

func (t *Team) holdsBuffers() bool {
	return slices.ContainsFunc(t.engine.pending, func(en *entry) bool { return en.team == t && !en.Captured })
}

// Collect frees the closed teams, if no operation is pending on the context and no
// graph holds one. Freeing waits for resident kernels and blocks launches meanwhile,
// so at any other time it could hold up a peer.
func (e *Engine) Collect() {
	if !e.quiet.TryLock() {
		return
	}
	defer e.quiet.Unlock()
	e.mu.Lock()
	e.reap()
	var closed []*Team
	if len(e.pending) == 0 {
		e.teams = slices.DeleteFunc(e.teams, func(t *Team) bool {
			if t.closed {
				closed = append(closed, t)
			}
			return t.closed
		})
	}
	e.mu.Unlock()
	// A block may still be looking at the last operation. If the context is broken or
	// capturing, the memory stays until the process ends.
	if len(closed) == 0 || e.Context.Sync() != nil {
		return
	}
	for _, t := range closed {
		for _, undo := range slices.Backward(t.undo) {
			if undo() != nil {
				break
			}
		}
	}
}
