package proxy

import (
	"slices"
	"time"

	"dfccl/gocore/plan"
	"dfccl/gocore/task"
	"dfccl/gocore/waits"
)

// maxListed bounds a ledger's operations, and its unmatched sends.
const maxListed = 512

// Ledger returns what other ranks need to tell how far this one has got.
func (t *Team) Ledger() *waits.Ledger {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := &waits.Ledger{Finished: t.finished, Pending: map[uint64]waits.Entry{}, Pairs: map[int]waits.Pair{}, Partial: len(t.jobs) > maxListed}
	for j := range t.jobs {
		// Past the limit, those that have begun or that a thread waits for matter most.
		if !j.bound.Load() || j.line == j.name && t.lines[j.line][0] != j ||
			l.Partial && j.blocked.Load() == 0 && (!j.begun.Load() || len(l.Pending) >= maxListed) {
			continue
		}
		entry := waits.Entry{Uses: 1, Arguments: j.task.String(), Begun: j.begun.Load()}
		if j.line == j.name {
			entry.Uses = len(t.lines[j.line])
		}
		l.Pending[j.name] = entry
	}
	for rank, sent := range t.sent {
		l.Pairs[rank] = waits.Pair{Sent: sent}
	}
	for rank, in := range t.inflows {
		pair := l.Pairs[rank]
		for _, notices := range in.notices {
			for _, n := range notices[:min(len(notices), maxListed-len(pair.Unmatched))] {
				pair.Unmatched = append(pair.Unmatched, n.Number)
			}
		}
		slices.Sort(pair.Unmatched)
		l.Pairs[rank] = pair
	}
	return l
}

// Standing is how far the ranks have got with an operation. One that cannot be placed counts as started.
type Standing struct {
	Unsubmitted, Unready, Started []int
	// Node is the same on every rank, once nothing else is left that can finish.
	Node uint64
	// Listing is what ledgers list it under.
	Listing uint64
	// Matched is set if every rank is known to have submitted it.
	Matched bool
	// MayBuffer is set for a send that may yet end without its receive.
	MayBuffer bool
	// Stalled is set if it has long stood still.
	Stalled bool
	// Wanted is the ranks that a stalled one is sure to need more from. Others may have finished.
	Wanted []int
	// AsOf is when those two were last known to hold.
	AsOf time.Time
	// Mismatch is not nil if a rank disagrees on it.
	Mismatch error
}

// Look places an operation by the ranks' ledgers, any of which may be nil or old. The
// result is empty once the operation has ended here.
func (t *Team) Look(errand task.Errand, ledger func(rank int) *waits.Ledger) (s Standing) {
	const mostBuffered = 64 << 10
	j := errand.(*Job)
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, pending := t.jobs[j]; !pending {
		return s
	}
	begun, stall, depth := j.begun.Load(), j.stall.Load(), t.depth(j)
	received := j.task.Kind == plan.Recv && j.bound.Load() // Its send may have ended.
	if s.Matched = j.matched.Load() || received; j.bound.Load() {
		s.Listing = j.name
	}
	offered := false
	if s.Stalled, s.AsOf = stall != nil, t.sweptAt; s.Stalled {
		s.Wanted, offered = t.wanted(stall)
	}
	s.MayBuffer = j.task.Buffered() && j.task.InputBytes <= mostBuffered && !offered
	switch s.Node = hash(t.Table.ID, j.name); {
	case !j.bound.Load():
		s.Node = hash(t.Table.ID, uint64(t.Rank), j.ordinal)
	case j.task.Key != "" || j.task.Captured:
		s.Node = hash(s.Node, t.finished, uint64(depth))
	}

	listings := 0
	place := func(rank int, l *waits.Ledger) *[]int {
		if l == nil || j.matched.Load() || !j.task.Kind.Paired() && l.Finished != t.finished {
			return &s.Started
		}
		entry, listed := l.Pending[j.name]
		if listed && entry.Uses > depth && j.bound.Load() {
			listings++
		}
		switch {
		case !j.bound.Load() && l.Pairs[t.Rank].Sent <= t.inflow(rank).heard,
			j.task.Kind == plan.Send && slices.Contains(l.Pairs[t.Rank].Unmatched, j.notice),
			!j.task.Kind.Paired() && entry.Uses <= depth && (listed || l.Knows(j.name)) && !j.task.Captured:
			return &s.Unsubmitted
		case listed && !j.task.Kind.Paired() && depth == 0 && entry.Arguments != j.task.String():
			s.Mismatch = t.disagreement(j, rank, entry.Arguments)
		case listed && (!entry.Begun || depth > 0), j.task.Captured && !listed && !j.task.Kind.Paired():
			return &s.Unready
		}
		return &s.Started
	}
	own := &s.Started
	if !begun && j.bound.Load() && (j.onGPU() || j.line != 0 && t.lines[j.line][0] != j) {
		own = &s.Unready
	}
	*own = append(*own, t.Rank)
	for rank := range t.Atlas.Size() {
		if j.task.Kind.Paired() && rank == j.task.Peer || !j.task.Kind.Paired() && rank != t.Rank {
			ranks := place(rank, ledger(rank))
			*ranks = append(*ranks, rank)
		}
	}
	slices.Sort(*own)
	// The stall may be from before a receive heard of its send.
	if s.Stalled && stall.anyone && (!received || j.lost.Load()) {
		s.Wanted = slices.Concat(s.Unsubmitted, s.Unready, s.Started)
	}
	s.Matched = s.Matched || listings == len(s.Unsubmitted)+len(s.Unready)+len(s.Started)-1
	return s
}

// MayHaveSent reports whether, by its ledger, a rank may have a send that awaits this rank's receive.
func (t *Team) MayHaveSent(rank int, tag int64, l *waits.Ledger) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	in := t.inflow(rank)
	return l == nil || l.Pairs[t.Rank].Sent > in.heard || len(in.notices[tag]) > 0
}
