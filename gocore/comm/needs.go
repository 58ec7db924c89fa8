package comm

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"dfccl/gocore/call"
	"dfccl/gocore/task"
	"dfccl/gocore/waits"
)

const (
	// A wait by a stream, or by a thread other than the main one, may be what holds up its
	// process once it has lasted suspectWait, and is taken to once it has lasted doubtfulWait.
	suspectWait  = 500 * time.Millisecond
	doubtfulWait = 10 * time.Second
	// maxCallbacks bounds the operations whose callbacks are followed.
	maxCallbacks = 256
)

// view is what one look at a process's communicators found.
type view struct {
	now     time.Time
	ops     []*standing
	threads []*standing // A thread waits for each.
	holds   []*standing // The first that each stream waits for. Once it ends, the next one shows.
	// callbacks is the operations whose end will run the program's code.
	callbacks []*standing
	// calm is set if no other callback can run.
	calm bool
	// called counts the callbacks that have been started.
	called uint64
	// local is this process's needs, and graph adds those that it has heard.
	local, graph waits.Graph
	heard        map[waits.ID]waits.Statement
	// roots is the nodes whose needs peers are told.
	roots waits.Set
}

func (p *Process) survey(now time.Time) *view {
	v := &view{now: now, heard: map[waits.ID]waits.Statement{}, roots: waits.Set{}}
	started, idle := call.Callbacks()
	for _, c := range p.comms {
		ops, due := c.survey(now)
		v.ops, idle = append(v.ops, ops...), idle && !due
	}
	first := map[task.Stream]int{}
	for _, op := range v.ops {
		switch {
		case op.thread > 0:
			v.threads = append(v.threads, op)
		case op.thread == task.Unseen:
			v.callbacks = append(v.callbacks, op)
		}
		switch at, known := first[op.streams.Holds]; {
		case op.streams.HeldAt == 0 && op.streams.Awaited:
			v.holds = append(v.holds, op) // A graph's, on a stream that we never see.
		case op.streams.HeldAt == 0:
		case !known:
			first[op.streams.Holds], v.holds = len(v.holds), append(v.holds, op)
		case op.streams.HeldAt < v.holds[at].streams.HeldAt:
			v.holds[at] = op
		}
	}
	v.called, _ = call.Callbacks()
	v.calm = idle && v.called == started && len(v.callbacks) <= maxCallbacks
	v.callbacks = v.callbacks[:min(len(v.callbacks), maxCallbacks)]
	return v
}

// suspicion grades a wait by how long it has lasted.
func (v *view) suspicion(op *standing) (_ waits.Grade, suspect bool) {
	if v.now.Sub(op.since) >= doubtfulWait {
		return waits.Likely, true
	}
	return waits.Possible, v.now.Sub(op.since) >= suspectWait
}

// hostNeeds returns what keeps the process from submitting, with no nodes yet.
func (p *Process) hostNeeds(v *view) waits.Graph {
	needs := p.certainNeeds(v)
	add := func(grade waits.Grade, step waits.Step) {
		needs = append(needs, waits.Need{Until: []waits.Step{step}, Grade: grade})
	}
	for _, s := range p.syncs {
		add(waits.Likely, waits.Step{Node: s.node})
	}
	pid := os.Getpid()
	for _, op := range v.threads {
		if op.thread == pid {
			add(waits.Likely, op.step("waits in"))
		} else if grade, suspect := v.suspicion(op); suspect {
			add(grade, op.step("has a thread waiting in"))
		}
	}
	for _, op := range v.holds {
		if grade, suspect := v.suspicion(op); suspect {
			add(grade, op.step("has a stream waiting in"))
		}
	}
	for _, op := range v.callbacks {
		if grade, _ := v.suspicion(op); grade == waits.Likely {
			add(grade, op.step("has a callback waiting for"))
		}
	}
	return needs
}

// cause is what the operations of one need have in common.
type cause struct {
	comm  *Comm
	rank  int
	what  string
	on    *standing
	grade waits.Grade
}

// gathering builds needs, with one for each cause however many operations share it.
type gathering struct {
	needs waits.Graph
	index map[cause]int
}

func (g *gathering) add(op *standing, why cause, until func() []waits.Step) {
	why.comm = op.comm
	at, known := g.index[why]
	if !known {
		if g.index == nil {
			g.index = map[cause]int{}
		}
		at, g.index[why] = len(g.needs), len(g.needs)
		who := fmt.Sprintf("rank %d", op.comm.table.Global[why.rank])
		if op.comm.witness(why.rank).Silent(time.Now()) > 0 {
			who += " (not responding)"
		}
		g.needs = append(g.needs, waits.Need{
			Until: until(), Grade: why.grade, Group: waits.ID(op.comm.table.ID), Because: who + " " + why.what,
		})
	}
	g.needs[at].Nodes = append(g.needs[at].Nodes, op.node)
	if op.end != op.node && why.on != nil {
		g.needs[at].Nodes = append(g.needs[at].Nodes, op.end) // What holds it back here holds back both ends.
	}
}

// queueNeeds returns what holds back this process's operations that are not ready.
func (v *view) queueNeeds() waits.Graph {
	type sequence struct {
		comm   *Comm
		memory call.Memory
	}
	heads := map[sequence]*standing{}
	ordered := func(op *standing) bool { return op.InOrder && !op.Captured }
	for _, op := range v.ops {
		if key := (sequence{op.comm, op.Memory}); ordered(op) && (heads[key] == nil || op.Number < heads[key].Number) {
			heads[key] = op
		}
	}
	var g gathering
	for _, op := range v.ops {
		if !op.unreadyHere() {
			continue
		}
		behind := func(other *standing, grade waits.Grade, what, does string) {
			why := cause{rank: op.comm.place.Rank, what: what, on: other, grade: grade}
			g.add(op, why, func() []waits.Step { return []waits.Step{other.step(does)} })
		}
		for _, hold := range v.holds {
			if hold == op || op.Memory != call.Device || op.Stream == call.NoStream || hold.streams.HeldAt >= op.streams.Ticket {
				continue
			}
			// Two threads may launch in another order than their tickets', but not past a kernel that has begun.
			sure := !hold.unreadyHere() || hold.streams.HeldAt > hold.streams.Ticket || hold.streams.Holds != hold.streams.On
			if grade, suspect := v.suspicion(hold); sure && hold.streams.HeldAt != 0 && hold.streams.Holds == op.streams.On {
				behind(hold, waits.Certain, "has queued behind a wait on the same stream", "has a stream waiting in")
			} else if suspect && !hold.unreadyHere() {
				behind(hold, grade, "has queued on a stream that may be behind a wait", "has a stream waiting in")
			}
		}
		if head := heads[sequence{op.comm, op.Memory}]; ordered(op) && head != op {
			behind(head, waits.Certain, "has queued behind an earlier operation of the group", "has yet to finish")
		}
	}
	return g.needs
}

// hear takes in what the ranks that are missing from some operation say, and have heard.
func (p *Process) hear(v *view) (said map[witness]*waits.Statement) {
	said = map[witness]*waits.Statement{}
	for _, op := range v.ops {
		for _, rank := range op.followed() {
			known := op.comm.witness(rank)
			if said[known] != nil {
				continue
			}
			report := known.Report()
			said[known] = &report.Own
			for _, statement := range append([]waits.Statement{report.Own}, report.Heard...) {
				if statement.Process != p.id && statement.Version > v.heard[statement.Process].Version {
					v.heard[statement.Process] = statement
				}
			}
		}
	}
	return said
}

// peerNeeds returns what this process's operations need of other ranks. A rank that has not
// submitted one after it made a statement will not before that statement's Next. So the
// statements are read first, and then the table.
func (p *Process) peerNeeds(v *view) waits.Graph {
	said := p.hear(v)
	for _, c := range p.comms {
		if len(said) > 0 {
			c.readLedgers()
		}
	}
	var g gathering
	for _, op := range v.ops {
		if op.comm.table.Failure() != nil {
			continue // What the peers do after a failure may look like a cycle with it.
		}
		if op.wildcard != nil {
			g.needs = append(g.needs, op.comm.wildcardNeeds(op, said)...)
			continue
		}
		op.look()
		for _, rank := range op.followed() {
			nothing := func() []waits.Step { return nil }
			submission := nothing
			theirs := said[op.comm.witness(rank)]
			if theirs != nil && theirs.Next != 0 {
				submission = func() []waits.Step { return []waits.Step{{Node: theirs.Next}} }
			}
			switch _, unsubmitted := slices.BinarySearch(op.Unsubmitted, rank); {
			case unsubmitted && op.mayBeTaken(theirs):
				g.add(op, cause{rank: rank, what: "has yet to take with a receive from any source"}, nothing)
			case unsubmitted:
				g.add(op, cause{rank: rank, what: "has not submitted", grade: waits.Certain}, submission)
			case op.Captured:
				g.add(op, cause{rank: rank, what: "has not replayed"}, submission)
			default:
				g.add(op, cause{rank: rank, what: "has submitted but not yet started"}, nothing)
			}
		}
	}
	return g.needs
}

// refresh rebuilds this process's part of the graph, and posts its report.
func (p *Process) refresh(now time.Time) *view {
	v := p.survey(now)
	// A ledger changes with every operation, however short.
	if len(v.ops) == 0 && len(p.syncs) == 0 && !p.changed && !slices.ContainsFunc(p.comms, func(c *Comm) bool { return c.proxy != nil }) {
		return v
	}
	p.inquire(v)
	host, next := p.hostNeeds(v), p.statement.Next
	if blockedBy := fingerprintOf(host); blockedBy != p.blockedBy || next == 0 {
		p.blockedBy, next = blockedBy, newID()
	}
	for i := range host {
		host[i].Nodes = []waits.ID{next}
	}
	// Peers cannot tell which of their waits leads to an operation that is held back here, so they hear of all.
	queued, rest := v.queueNeeds(), append(host, p.peerNeeds(v)...)
	for _, s := range p.syncs {
		rest = append(rest, s.needs(v)...)
	}
	v.local = slices.Concat(queued, rest)
	v.roots[next] = true
	for _, op := range slices.Concat(v.threads, v.holds) {
		v.roots[op.end] = true
	}
	for _, need := range queued {
		v.roots[need.Until[0].Node] = true
	}
	v.graph = slices.Clone(v.local)
	processes := slices.Sorted(maps.Keys(v.heard))
	for _, process := range processes {
		v.graph = append(v.graph, v.heard[process].Needs...)
	}
	reached := v.graph.Reach(v.roots)

	statement := waits.Statement{Process: p.id, Next: next, Takes: v.takes(), Needs: slices.Concat(queued, rest.About(reached))}
	var heard []waits.Statement
	for _, process := range processes {
		if len(v.heard[process].Needs.About(reached)) > 0 {
			heard = append(heard, v.heard[process])
		}
	}
	p.post(v, statement, heard)
	return v
}

func fingerprintOf(needs waits.Graph) uint64 {
	var words []uint64
	for _, need := range needs {
		words = append(words, uint64(need.Grade))
		for _, step := range need.Until {
			words = append(words, uint64(step.Node))
		}
	}
	return fingerprint(words)
}
