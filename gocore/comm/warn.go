package comm

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"dfccl/gocore/waits"
)

const (
	// longStall is when a stall is first logged, or a quarter of the timeout if that is less.
	// It is logged again each time that its age has doubled.
	longStall = 30 * time.Second
	// settledCycle gives a cycle time to prove certain, or to come undone, before it is logged.
	settledCycle = 700 * time.Millisecond
)

// stalls is what has been seen of the present stalls, so that each is logged once.
type stalls struct {
	cycles map[waits.ID]time.Time // By least node: when it was first seen, or zero once it has been logged.
	groups map[*Comm]groupStall
}

type groupStall struct {
	node   waits.ID
	next   time.Duration
	frozen []int
}

// warn returns what to log about the operations that are slow to finish.
func (p *Process) warn(v *view) []string {
	return slices.Concat(p.warnOfCycles(v), p.warnOfStalls(v))
}

func (p *Process) warnOfCycles(v *view) (news []string) {
	before := p.stalls.cycles
	p.stalls.cycles = map[waits.ID]time.Time{}
	for _, cycle := range v.graph.Firm(waits.Possible).Knot().Cycles() {
		// Its operations name it, as the nodes between them change with the processes' other waits.
		operations := slices.DeleteFunc(slices.Clone(cycle), func(l waits.Link) bool { return l.Need.Group == 0 })
		mine := slices.IndexFunc(v.ops, func(op *standing) bool {
			return slices.ContainsFunc(operations, func(l waits.Link) bool { return l.Node == op.node })
		})
		if mine < 0 || v.ops[mine].comm.table.Failure() != nil {
			continue
		}
		key := slices.MinFunc(operations, func(a, b waits.Link) int { return cmp.Compare(a.Node, b.Node) }).Node
		seen, known := before[key]
		switch {
		case !known:
			seen = v.now
		case !seen.IsZero() && v.now.Sub(seen) >= settledCycle:
			seen = time.Time{}
			limit := "a timeout, and none is set"
			if timeout := v.ops[mine].comm.table.Timeout; timeout != Forever {
				limit = fmt.Sprint("the timeout of ", timeout)
			}
			news = append(news, fmt.Sprintf("rank %d: possible deadlock:%s\nAnother thread or stream could still end it, so it "+
				"fails only at %s. %s", p.rank, cycle, limit, waits.Advice))
		}
		p.stalls.cycles[key] = seen
	}
	return news
}

// warnOfStalls looks at the oldest operation of each communicator, but not at a transfer that nobody waits for.
func (p *Process) warnOfStalls(v *view) (news []string) {
	before := p.stalls.groups
	p.stalls.groups = map[*Comm]groupStall{}
	for _, op := range v.ops {
		c := op.comm
		if _, done := p.stalls.groups[c]; done || op.Kind.Paired() && !op.waitedFor() || c.table.Failure() != nil {
			continue
		}
		stall, age := before[c], v.now.Sub(op.since)
		if stall.node != op.node {
			stall.node, stall.next = op.node, min(longStall, c.table.Timeout/4)
		}
		var frozen []int
		if age >= monitorPeriod && op.wildcard == nil {
			frozen = c.silent(op.unfinished(), v.now)
		}
		if age >= stall.next || slices.ContainsFunc(frozen, func(rank int) bool { return !slices.Contains(stall.frozen, rank) }) {
			stall.next = max(stall.next, 2*age)
			news = append(news, fmt.Sprintf("rank %d has waited %v in group %.80q for %s",
				c.globalRank, age.Round(monitorPeriod), c.table.Name(), v.explain(op)))
		}
		stall.frozen = frozen
		p.stalls.groups[c] = stall
	}
	return news
}
