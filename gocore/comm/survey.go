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
	"dfccl/gocore/task"
	"dfccl/gocore/waits"
)

// standing is how one pending operation stood when the monitor looked.
type standing struct {
	call.Call
	task.Progress
	comm     *Comm
	node     waits.ID // The same on every rank.
	end      waits.ID // What this rank's waits for it lead to. That is node, unless it may end without its peers.
	id       identity
	route    *arena.Route
	streams  task.Streams
	thread   int       // task.Task.Blocked.
	since    time.Time // Its submission, or the first look that found it.
	wildcard *wildcard // If it is a receive that has no source yet.
}

// each visits the pending tasks of both executors.
func (c *Comm) each(visit func(*task.Task, task.Streams)) {
	c.host.Each(func(op *task.Task) { visit(op, task.Streams{}) })
	if c.gpu != nil {
		c.gpu.Each(visit)
	}
}

// survey returns the pending operations, oldest first. Those of a failed communicator wait for nobody.
// due says that the callback of one that is left out has yet to start.
func (c *Comm) survey(now time.Time) (ops []*standing, due bool) {
	ops = c.wildcards.survey(c) // First, since they move on to the executors.
	c.each(func(op *task.Task, streams task.Streams) {
		if op.Seen.IsZero() {
			since, _ := op.Entry.Since()
			op.Seen = cmp.Or(since, now)
		}
		if progress := task.Look(c.table, op.Slot, op.Route); progress.Unfinished() != 0 {
			ops = append(ops, &standing{
				Call: op.Call, Progress: progress, comm: c, node: c.nodeOf(op.Slot), id: identify(op),
				end: c.endOf(op), route: op.Route, streams: streams, thread: op.Blocked, since: op.Seen,
			})
		} else if op.Blocked == task.Unseen {
			due = true
		}
	})
	if c.table.Failure() != nil {
		return nil, due || slices.ContainsFunc(ops, func(op *standing) bool { return op.thread == task.Unseen })
	}
	slices.SortStableFunc(ops, func(a, b *standing) int { return a.since.Compare(b.since) })
	return ops, due
}

func (c *Comm) nodeOf(slot match.Slot) waits.ID {
	return waits.ID(fingerprint([]uint64{c.table.ID, uint64(slot.Index), slot.Tag}))
}

// endOf gives a send a node of its own for as long as it may yet be buffered. On the host it has missed
// that chance once it is offered, and on a GPU once it is queued.
func (c *Comm) endOf(op *task.Task) waits.ID {
	node, eager, missed := c.nodeOf(op.Slot), op.Plan.Eager.Program, match.Offered
	if op.Memory == call.Device {
		missed = match.Queued
	}
	if op.Buffered() && eager != nil && eager.Credit != 0 &&
		c.table.Place(op.Slot.Index, int(op.Route.Seat)).State.Load() != match.State(op.Slot.Tag, missed) {
		return ^node
	}
	return node
}

func fingerprint(words []uint64) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 8*len(words)))
	return hash.Sum64()
}

// look takes the progress afresh.
func (op *standing) look() {
	if op.wildcard == nil {
		op.Progress = task.Look(op.comm.table, op.id.slot, op.route)
	}
}

func (op *standing) waitedFor() bool { return op.thread > 0 || op.streams.Awaited }

// missing returns the ranks that have yet to come.
func (op *standing) missing() task.Ranks { return op.Unsubmitted | op.Unready }

func (op *standing) unreadyHere() bool { return op.Unready.Has(op.comm.place.Rank) }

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
