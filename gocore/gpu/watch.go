package gpu

import (
	"sync/atomic"
	"time"

	"dfccl/gocore/call"

	"dfccl/gocore/gpu/abi"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
	"dfccl/gocore/timeline"
)

const (
	// The watcher looks this often while asynchronous operations come and go, and
	// slows down while nothing changes. With none pending it dozes.
	fastest = 20 * time.Microsecond
	slowest = time.Millisecond
	dozing  = time.Minute

	// grace is how long a stream may wait for an operation of a failed communicator,
	// which may be about to finish, before the process ends.
	grace = 200 * time.Millisecond
	// Patience is how long a call waits for kernels to give an operation up.
	Patience = 2 * time.Second
)

// watch ends finished operations, starts the daemon when one can move, and passes
// failures on to the kernels. It makes no CUDA call, so nothing can hold it up.
func (e *Engine) watch() {
	var lastBusy time.Time
	for {
		token := e.bell.Listen()
		began := time.Now()
		e.mu.Lock()
		reported := e.reported
		e.reap()
		e.raiseAlarms(began)
		e.suspectFault(began)
		demand, unattended := e.demand()
		e.rouseDaemon(demand)
		active := e.ticket != e.busyAt || e.reported != reported || demand > 0
		if e.busyAt = e.ticket; active || len(e.pending) > 0 {
			lastBusy = began
		}
		switch {
		case began.Sub(lastBusy) > 100*slowest:
			e.period = dozing
		case !unattended:
			e.period = slowest
		case active:
			e.period = fastest
		default:
			e.period = min(e.period*5/4, slowest)
		}
		// With thousands pending, leave the lock to the submitters most of the time.
		period := max(e.period, 16*time.Duration(len(e.pending))*10*time.Nanosecond)
		e.mu.Unlock()

		e.bell.Sleep(token, period)
	}
}

// drain reads the completion queue.
func (e *Engine) drain() {
	for {
		word := atomic.LoadUint64(&e.mailbox.Completions[e.reported%abi.Records])
		if uint32(word>>32) != e.reported+1 {
			return
		}
		e.reported++
		e.finish(e.records[uint16(word)], word&abi.CompletionAbandoned != 0)
	}
}

func (e *Engine) finish(en *entry, abandoned bool) {
	if abandoned {
		e.retire(en, en.team.stopped)
	} else {
		e.retire(en, nil)
	}
}

// reap ends every operation that is over.
func (e *Engine) reap() {
	e.drain()
	e.reapBlocking()
	for i := len(e.pending) - 1; i >= 0; i-- {
		if en := e.pending[i]; en.Captured && en.graph.Ended() {
			if _, replaying := en.replay(); !replaying {
				en.graph.Free()
				en.team.table.Retire(en.Slot, int(en.Route.Seat))
				e.retire(en, nil)
			}
		}
	}
}

// reapBlocking ends the blocking calls, which leave only their state, to spare their kernels the queue.
func (e *Engine) reapBlocking() {
	for i := len(e.pending) - 1; i >= 0; i-- {
		en := e.pending[i]
		if !en.blocks() || !en.place().Reached(en.Slot.Tag, match.Arriving) {
			continue
		}
		if en.imply(); en.place().Reached(en.Slot.Tag, match.Abandoned) {
			e.finish(en, !en.place().Reached(en.Slot.Tag, match.Done))
		}
	}
}

// movable reports whether a daemon could do something for the entry.
func (en *entry) movable() bool {
	tag, phase := en.place().Load()
	if tag < en.op.FirstTag {
		return en.Stream == call.NoStream // Still on the submission queue.
	}
	if phase != match.Queued && phase != match.Held || tag > en.op.FirstTag && !en.Captured {
		return false
	}
	table := en.team.table
	if table.Member(table.Rank).Abandon.Load() != 0 {
		return true
	}
	if phase == match.Held {
		return en.due()
	}
	if en.Errand != nil {
		return en.Errand.Answered(tag)
	}
	for seat := range int(en.Route.Seats) {
		if !table.Place(en.Slot.Index, seat).Reached(tag, match.Offered) {
			return false
		}
	}
	return true
}

// demand returns how many blocks the movable operations could use, and whether any
// pending operation may depend on the daemon.
func (e *Engine) demand() (blocks int, unattended bool) {
	most := 0
	for _, en := range e.pending {
		tag, phase := en.place().Load()
		unattended = unattended || phase == match.Queued || en.work != nil && !en.Captured
		most = max(most, en.team.layout.Machine.Lanes)
		if tag == en.op.FirstTag && phase == match.Queued {
			en.Entry.Mark(timeline.Preempted)
		}
		if blocks < plan.MaxLanes && (!en.parked || en.team.woken) && en.movable() {
			en.Entry.Mark(timeline.Resumed)
			blocks += int(en.op.Lanes)
		}
	}
	if blocks > 0 && e.burst >= crowd {
		blocks = most
	}
	return min(blocks, most), unattended
}

// rouseDaemon starts a daemon, unless one is on its way or resident, since nothing may be
// queued behind one. The launch can be stuck for long, so it has a goroutine of its own.
func (e *Engine) rouseDaemon(width int) {
	if width > 0 && atomic.LoadUint32(&e.mailbox.DaemonExits) == e.launches {
		e.launches++
		e.stats.DaemonLaunches++
		go e.startDaemon(width)
	}
}

func (e *Engine) startDaemon(width int) {
	err := e.launchDaemon(width)
	if err == nil {
		return
	}
	// The launch stays reserved, since a context that refuses one is broken for good.
	e.breakDown("could not start its daemon", err)
}

func (t *Team) noticeFailure() {
	if t.stopped != nil {
		return
	}
	if err := t.table.Failure(); err != nil {
		t.stop(err, t.fatality != nil)
	}
}

// raiseAlarms tells the kernels which operations to give up. If that would let a
// stream go on with a wrong result that the program has not heard of, it ends the
// process or holds the stream instead.
func (e *Engine) raiseAlarms(now time.Time) {
	var alarm uint32
	for _, t := range e.teams {
		t.unpark(now)
		if t.pending == 0 {
			continue
		}
		if t.noticeFailure(); t.stopped == nil {
			continue
		}
		alarm = 1

		if !t.fatal {
			t.abandon(abi.AbandonPlain | abi.AbandonCaptured)
			continue
		}
		if t.awaited == 0 {
			t.abandon(abi.AbandonPlain)
		}
		switch {
		case t.awaited == 0 && !t.replaying():
			t.stuckSince = time.Time{}
		case t.stuckSince.IsZero():
			t.stuckSince = now
		case now.Sub(t.stuckSince) <= grace:
		case t.hold != nil:
			if !t.holding {
				t.holding = true
				go t.hold(t.stopped)
			}
		case !t.dying:
			t.dying = true
			go t.fatality(t.stopped)
		}
	}
	atomic.StoreUint32(&e.mailbox.Alarm, alarm)
}

// abandon leaves the stand-ins until last, since their parts use their buffers.
func (t *Team) abandon(which uint32) {
	member := t.table.Member(t.table.Rank)
	if member.Abandon.Store(which | t.dead()); t.parts == 0 {
		member.AbandonErrands.Store(which)
	}
}

func (t *Team) replaying() bool {
	for _, en := range t.engine.pending {
		if en.team == t && en.Captured {
			if _, replaying := en.replay(); replaying {
				return true
			}
		}
	}
	return false
}
