package comm

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"time"
	"unsafe"

	"dfccl/gocore/arena"
	"dfccl/gocore/call"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
	"dfccl/gocore/proxy"
	"dfccl/gocore/task"
	"dfccl/gocore/waits"
)

// standing is how one pending operation stood when the monitor looked.
type standing struct {
	call.Call
	proxy.Standing
	comm      *Comm
	node      waits.ID // The same on every rank.
	end       waits.ID // What this rank's waits for it lead to. That is node, unless it may end without its peers.
	id        identity
	route     *arena.Route
	errand    task.Errand
	mayBuffer bool
	streams   task.Streams
	thread    int       // task.Task.Blocked.
	since     time.Time // Its submission, or the first look that found it.
	wildcard  *wildcard // If it is a receive that has no source yet.
}

// each visits the pending tasks of both executors.
func (c *Comm) each(visit func(*task.Task, task.Streams)) {
	onHost := c.host.Each
	if c.proxy != nil {
		onHost = c.proxy.Each
	}
	onHost(func(op *task.Task) { visit(op, task.Streams{}) })
	if c.gpu != nil {
		c.gpu.Each(visit)
	}
}

// survey returns the pending operations, oldest first. Those of a failed communicator wait for nobody.
// due says that the callback of one that is left out has yet to start.
func (c *Comm) survey(now time.Time) (ops []*standing, due bool) {
	ops = c.wildcards.survey(c) // First, since they move on to the executors.
	var found []*standing
	c.each(func(op *task.Task, streams task.Streams) {
		if op.Seen.IsZero() {
			since, _ := op.Entry.Since()
			op.Seen = cmp.Or(since, now)
		}
		found = append(found, c.standingOf(op, streams))
	})
	if len(found) > 0 {
		c.readLedgers()
	}
	for _, op := range found {
		if op.look(); op.ended() {
			due = due || op.thread == task.Unseen
			continue
		}
		if op.node = c.nodeOf(op.id.slot); op.errand != nil {
			op.node = waits.ID(op.Node)
		}
		if op.end = op.node; op.mayBuffer || op.MayBuffer {
			op.end = ^op.node
		}
		ops = append(ops, op)
	}
	if c.table.Failure() != nil {
		return nil, due || slices.ContainsFunc(ops, func(op *standing) bool { return op.thread == task.Unseen })
	}
	slices.SortStableFunc(ops, func(a, b *standing) int { return a.since.Compare(b.since) })
	return ops, due
}

// standingOf leaves the progress to look, which must not be called from within each.
func (c *Comm) standingOf(op *task.Task, streams task.Streams) *standing {
	return &standing{
		Call: op.Call, comm: c, id: identify(op), route: op.Route, errand: op.Errand,
		mayBuffer: op.Errand == nil && c.mayBuffer(op), streams: streams, thread: op.Blocked, since: op.Seen,
	}
}

func (c *Comm) nodeOf(slot match.Slot) waits.ID {
	return waits.ID(fingerprint([]uint64{c.table.ID, uint64(slot.Index), slot.Tag}))
}

// mayBuffer reports whether a send may yet end without its receive. On the host it has missed
// that chance once it is offered, and on a GPU once it is queued.
func (c *Comm) mayBuffer(op *task.Task) bool {
	eager, missed := op.Plan.Eager.Program, match.Offered
	if op.Memory == call.Device {
		missed = match.Queued
	}
	return op.Buffered() && eager != nil && eager.Credit != 0 &&
		c.table.Place(op.Slot.Index, int(op.Route.Seat)).State.Load() != match.State(op.Slot.Tag, missed)
}

func fingerprint(words []uint64) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 8*len(words)))
	return hash.Sum64()
}

// look takes the progress afresh.
func (op *standing) look() {
	switch c := op.comm; {
	case op.wildcard != nil:
	case op.errand != nil:
		op.Standing = c.proxy.Look(op.errand, func(rank int) *waits.Ledger { return c.abroad.ledgers[rank] })
	default:
		p := task.Look(c.table, op.id.slot, op.route)
		op.Standing = proxy.Standing{
			Unsubmitted: slices.Collect(p.Unsubmitted.All()), Unready: slices.Collect(p.Unready.All()), Started: slices.Collect(p.Started.All()),
			Matched: p.Unsubmitted == 0, Stalled: true, Wanted: slices.Collect(p.Unfinished().All()),
		}
	}
}

func (op *standing) unfinished() []int { return slices.Concat(op.Unsubmitted, op.Unready, op.Started) }

func (op *standing) ended() bool { return len(op.Unsubmitted)+len(op.Unready)+len(op.Started) == 0 }

func (op *standing) waitedFor() bool { return op.thread > 0 || op.streams.Awaited }

// missing returns the ranks that have yet to come.
func (op *standing) missing() []int { return slices.Concat(op.Unsubmitted, op.Unready) }

// followed returns the missing ranks that the graph leads to. Across hosts a few must do, or what
// every rank hears would grow with the square of their number. In a deadlock, any leads to a cycle.
func (op *standing) followed() []int {
	const few = 4
	if op.errand == nil {
		return op.missing()
	}
	return slices.Concat(op.Unsubmitted[:min(few, len(op.Unsubmitted))], op.Unready[:min(few, len(op.Unready))])
}

func (op *standing) unreadyHere() bool { return slices.Contains(op.Unready, op.comm.place.Rank) }

func (op *standing) name() string {
	if op.Kind == plan.Recv && op.Peer == call.AnySource {
		return fmt.Sprintf("a receive from any source with tag %d", op.Tag)
	}
	return op.Name(op.comm.place.Rank)
}

// String names the operation within its communicator.
func (op *standing) String() string { return fmt.Sprintf("%s (%s)", op.name(), op.Signature) }

// step says that this rank does something about the operation.
func (op *standing) step(does string) waits.Step {
	return waits.Step{
		Node: op.end,
		Text: fmt.Sprintf("rank %d %s %s of group %.80q", op.comm.globalRank, does, op, op.comm.table.Name()),
	}
}
