package proxy

import (
	"time"

	"dfccl/gocore/arena"
	"dfccl/gocore/match"

	"dfccl/gocore/task"
)

// stall is what a job that has long stood still is waiting for. Time alone cannot tell whether a
// rank that has gone had finished: the job may be waiting for another, or for its own GPU.
type stall struct {
	anyone bool  // No other rank can have finished the job, but for a sender.
	far    []int // The ranks at the other end of its messages.
	near   []shared
}

// shared is a part that ranks of this host do together.
type shared struct {
	slot  match.Slot
	route *arena.Route
}

// clock follows each of the driver's looks at a job. Time for which the driver was itself held up
// does not count, since what the job waits for may have come.
func (j *Job) clock(moved bool, sinceLastLook time.Duration) {
	const grace, longestLook = 500 * time.Millisecond, 50 * time.Millisecond
	switch {
	case moved:
		if j.still >= grace {
			j.stall.Store(nil)
		}
		j.still = 0
	case j.still < grace:
		if j.still += min(sinceLastLook, longestLook); j.still >= grace {
			j.stall.Store(j.waitsFor())
		}
	}
}

func (j *Job) waitsFor() *stall {
	// A graph that has not begun may be between replays, unless it has yet to hear of a send.
	s := &stall{anyone: j.lost.Load() || !j.begun.Load() && !j.task.Captured || !j.bound.Load()}
	for _, l := range j.lanes {
		for _, p := range l.parts[:l.busy] {
			if p.work == nil {
				s.far = append(s.far, p.peer)
			} else if !p.copies {
				s.near = append(s.near, p.shared)
			}
		}
	}
	return s
}

// wanted returns the ranks that a stalled job is sure to need more from, and whether it has
// offered them all that it can.
func (t *Team) wanted(s *stall) (ranks []int, offered bool) {
	ranks, offered = append(ranks, s.far...), len(s.far) > 0
	for _, p := range s.near {
		progress := task.Look(t.Table, p.slot, p.route)
		offered = offered || progress.Started.Has(t.Table.Rank)
		for seat := range progress.Unfinished().All() {
			ranks = append(ranks, t.Table.Seated[seat])
		}
	}
	return ranks, offered
}
