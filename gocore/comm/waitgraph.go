package comm

import (
	"os"
	"slices"
	"sync"
	"time"

	"dfccl/gocore/match"
	"dfccl/gocore/task"
)

// doubtfulWait is how long a wait by a stream, or by a thread other than the main one,
// must last before the process is taken to be stuck behind it. Until then the program
// may just be slow to submit, or the stream slow to get there.
const doubtfulWait = 10 * time.Second

// waitGraph finds out which calls of Synchronize wait for themselves, through any chain
// of processes and communicators.
//
// Each such call has a token. A process publishes, in each of its communicators, its own
// tokens and those published by the ranks that it is blocked on. A call whose token comes
// back to it is on a cycle. Tokens are never reused, so a stale one means nothing.
type waitGraph struct {
	mu        sync.Mutex
	comms     []*Comm // Each stays mapped until it has been removed.
	syncs     []*syncCall
	refreshed time.Time
}

// everyone is this process's part of the graph.
var everyone waitGraph

func (g *waitGraph) add(c *Comm) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.comms = append(g.comms, c)
}

func (g *waitGraph) remove(c *Comm) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.comms = slices.DeleteFunc(g.comms, func(other *Comm) bool { return other == c })
}

// refreshIfStale is for the monitors, of which one refresh per period is enough.
func (g *waitGraph) refreshIfStale() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.refreshed) > monitorPeriod/2 {
		g.refresh()
	}
}

// blockers returns the tokens of the calls that must return before an operation can match.
func (c *Comm) blockers(op *task.Task, peers []peerWaits) (tokens []uint64) {
	for seat := range int(op.Route.Seats) {
		peer := &peers[op.Route.Rank(seat)]
		switch {
		case !c.table.Submitted(op.Slot, seat):
			tokens = union(tokens, peer.host)
		case !c.table.Place(op.Slot.Index, seat).Reached(op.Slot.Tag, match.Arriving):
			tokens = union(tokens, peer.streams)
		}
	}
	return tokens
}

type peerWaits struct{ host, streams []uint64 }

// refresh tells each call of Synchronize how its operations stand, and publishes this process's waits.
func (g *waitGraph) refresh() {
	now := time.Now()
	g.refreshed = now
	var host, streams []uint64
	for _, s := range g.syncs {
		host, s.waiting, s.stuck = append(host, s.token), 0, s.stuck[:0]
	}
	for _, c := range g.comms {
		for _, op := range c.survey(len(g.syncs) > 0) {
			doubted := op.seen.IsZero() || now.Sub(op.seen) < doubtfulWait
			blocksHost := op.thread == os.Getpid() || !doubted && (op.thread != 0 || op.awaited)
			for _, s := range g.syncs {
				blocksHost = s.note(c, op) || blocksHost
			}
			if blocksHost {
				host = union(host, op.blockers)
			}
			if op.awaited && op.reached && !doubted {
				streams = union(streams, op.blockers)
			}
		}
	}
	for _, c := range g.comms {
		waits := &c.table.Member(c.place.Rank).Waits
		waits.Host.Store(host)
		waits.Streams.Store(streams)
	}
}

// standing is how one pending operation stands.
type standing struct {
	id               identity
	awaited, matched bool
	reached          bool // By this rank's stream.
	thread           int
	seen             time.Time
	blockers         []uint64
}

// survey returns nothing unless it is wanted here, or some peer has a token to pass on.
func (c *Comm) survey(wanted bool) (ops []standing) {
	// Tokens first: a rank that submits and then blocks must not seem to have blocked first.
	peers := make([]peerWaits, c.place.Size)
	for rank := range peers {
		waits := &c.table.Member(rank).Waits
		peers[rank] = peerWaits{waits.Host.Load(), waits.Streams.Load()}
		wanted = wanted || len(peers[rank].host)+len(peers[rank].streams) > 0
	}
	if !wanted {
		return nil
	}
	c.each(func(op *task.Task, awaited bool) {
		if place := c.table.Place(op.Slot.Index, int(op.Route.Seat)); !place.Reached(op.Slot.Tag, match.Abandoned) {
			ops = append(ops, standing{
				id: identify(op), awaited: awaited, matched: op.Matched(c.table), reached: place.Reached(op.Slot.Tag, match.Arriving),
				thread: op.Blocked, seen: op.Seen, blockers: c.blockers(op, peers),
			})
		}
	})
	ops = append(ops, c.surveyWildcards(peers)...)
	// An in-order operation is blocked by whatever blocks those before it.
	slices.SortFunc(ops, func(a, b standing) int { return int(a.id.number - b.id.number) })
	var inherited [2][]uint64
	for i := range ops {
		if op := &ops[i]; op.id.inOrder {
			earlier := &inherited[0]
			if op.id.onDevice {
				earlier = &inherited[1]
			}
			op.blockers = union(op.blockers, *earlier)
			*earlier = op.blockers
		}
	}
	return ops
}

// surveyWildcards finds a receive from any source blocked only by what blocks every sender.
func (c *Comm) surveyWildcards(peers []peerWaits) (ops []standing) {
	var common []uint64
	for i := 1; i < len(peers); i++ {
		if tokens := peers[(c.place.Rank+i)%len(peers)].host; i == 1 {
			common = slices.Clone(tokens)
		} else {
			common = slices.DeleteFunc(common, func(token uint64) bool { return !slices.Contains(tokens, token) })
		}
	}
	c.wildcards.mu.Lock()
	defer c.wildcards.mu.Unlock()
	for _, w := range c.wildcards.queue {
		ops = append(ops, standing{thread: int(w.blocked.Load()), seen: w.since, blockers: common})
	}
	return ops
}

func union(set, more []uint64) []uint64 {
	for _, token := range more {
		if !slices.Contains(set, token) {
			set = append(set, token)
		}
	}
	return set
}
