package comm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"dfccl/gocore/fault"
	"dfccl/gocore/task"
	"dfccl/gocore/waits"
)

// findDepartures reports whether any rank has died or left since it last looked.
func (c *Comm) findDepartures() bool {
	var dead, left task.Ranks
	for rank, known := range c.peers {
		if c.table.Left(rank) {
			left |= 1 << rank
		} else if known.dead {
			dead |= 1 << rank
		}
	}
	changed := dead != c.dead || left != c.left
	c.dead, c.left = dead, left
	c.table.Dead.Store(uint64(dead))

	alone := c.place.Size > 1
	for rank := 0; rank < c.place.Size && alone; rank++ {
		alone = rank == c.place.Rank || c.fate(rank) != ""
	}
	c.wildcards.alone.Store(alone)
	return changed
}

const fateLeft = "closed the communicator"

// fate says what became of a rank that will do no more.
func (c *Comm) fate(rank int) string {
	switch seat, here := c.seatOf(rank); {
	case !here:
		return c.fateAbroad(rank)
	case c.dead.Has(seat):
		return "died or exited"
	case c.left.Has(seat):
		return fateLeft
	}
	return ""
}

// diagnose fails the communicators whose operations will not finish. Both executors watch the table.
func (p *Process) diagnose(v *view) {
	for _, op := range v.ops {
		if op.wildcard == nil && op.comm.table.Failure() == nil {
			if err := cmp.Or(op.Mismatch, op.departure()); err != nil {
				_ = op.comm.table.Fail(err)
			}
		}
	}
	for _, cycle := range v.graph.Firm(waits.Certain).Knot().Cycles() {
		failure := fault.Error{Code: fault.Deadlock, Text: fmt.Sprintf("deadlock:%s\n%s", cycle, waits.Advice)}
		for _, group := range cycle.Groups() {
			failure.Groups = append(failure.Groups, uint64(group))
		}
		p.failCycle(failure)
	}
	for _, op := range v.ops {
		switch table := op.comm.table; {
		case table.Failure() != nil || op.ended():
		case v.now.Sub(op.since) >= table.Timeout:
			_ = table.Fail(fault.New(fault.Timeout, "%s timed out after %v in %s%s",
				table.Who(table.Rank), table.Timeout, v.explain(op), op.excuse()))
		case op.streams.Awaited && len(op.missing()) > 0 && p.census.ignoresInterrupt():
			_ = table.Fail(fault.New(fault.Interrupted, "%s was interrupted while a stream waited in %s", table.Who(table.Rank), v.explain(op)))
		}
	}
}

// deserter returns a rank that has gone without finishing an operation, if fate is not empty.
func (op *standing) deserter() (rank int, fate string) {
	c := op.comm
	consider := func(suspects []int, delay time.Duration) {
		// A rank that closed may have done so because of one that died.
		for _, other := range suspects {
			theirs := c.fate(other)
			if theirs != "" && op.outlasts(other, delay) && (fate == "" || fate == fateLeft && theirs != fateLeft) {
				rank, fate = other, theirs
			}
		}
	}
	consider(op.Wanted, monitorPeriod/2)
	// Across hosts, nobody has finished a collective that a live rank has yet to begin.
	if fate == "" && op.Stalled && op.errand != nil && !op.Kind.Paired() && slices.ContainsFunc(op.missing(), c.responds) {
		consider(op.unfinished(), ledgerAge)
	}
	return rank, fate
}

// responds reports whether a rank lives, and its ledger is younger than ledgerAge.
func (c *Comm) responds(rank int) bool {
	_, here := c.seatOf(rank)
	fresh := here || time.Since(c.abroad.hearsay[rank].heard) < ledgerAge-monitorPeriod
	return fresh && c.fate(rank) == "" && c.witness(rank).Silent(time.Now()) == 0
}

// departure returns the failure of an operation that needs a rank that has gone.
func (op *standing) departure() error {
	c := op.comm
	cancelled := c.closed.Load() && !op.waitedFor() && !op.Matched
	if !op.Stalled || cancelled {
		return nil
	}
	rank, fate := op.deserter()
	if fate == "" {
		var found bool
		if rank, found = op.hopeless(); !found || !op.waitedFor() {
			return nil
		}
	}
	text := fmt.Sprintf("%s %s before it finished %s, which %s waits for", c.table.Call(rank), cmp.Or(fate, fateLeft), op, c.table.Call(c.place.Rank))
	if failure := c.witness(rank).Report().Failure; failure != "" {
		text += earlier + failure
	}
	return fault.New(fault.Peer, "%s", text)
}

// excuse passes on the failure of a rank that has not come. If that was the timeout of a
// cycle, nothing else is left of the cycle.
func (op *standing) excuse() string {
	for _, rank := range op.missing() {
		if c := op.comm; op.wildcard == nil && c.processOf(rank) != c.process.id {
			if failure := c.witness(rank).Report().Failure; failure != "" {
				return fmt.Sprintf("\nThe wait was for %s.%s%s", c.table.Call(rank), earlier, failure)
			}
		}
	}
	return ""
}

// explain says which ranks hold an operation up, and what holds up those.
func (v *view) explain(op *standing) string {
	if op.wildcard != nil {
		return op.String() + ": no rank has sent"
	}
	var causes []string
	blame := func(text string, ranks []int) {
		if len(ranks) > 0 {
			causes = append(causes, text+" "+op.comm.list(ranks, v.now))
		}
	}
	blame("not submitted by", op.Unsubmitted)
	blame("submitted but not yet started by", op.Unready)
	if len(causes) == 0 || len(op.comm.silent(op.Started, v.now)) > 0 {
		blame("not finished by", op.Started)
	}
	text := fmt.Sprintf("%s: %s", op, strings.Join(causes, "; "))
	path, cycle := v.graph.Follow(op.node)
	if len(cycle) > 0 {
		return fmt.Sprintf("%s\nThis leads to a cycle of waits:%s\n%s", text, cycle, waits.Advice)
	}
	if len(path.Lines()) > 0 {
		text += "\nIn turn:" + path.String()
	}
	return text
}

// silent returns those of some ranks that are not responding.
func (c *Comm) silent(ranks []int, now time.Time) []int {
	return slices.DeleteFunc(slices.Clone(ranks), func(rank int) bool { return c.fate(rank) != "" || c.witness(rank).Silent(now) == 0 })
}

// list names the first of some ranks, and any that are not responding.
func (c *Comm) list(ranks []int, now time.Time) string {
	const most = 16
	var names []string
	for i, rank := range ranks {
		if silent := c.witness(rank).Silent(now); silent > 0 {
			names = append(names, fmt.Sprintf("%s (not responding for %v)", c.table.Call(rank), silent.Round(time.Second)))
		} else if i < most {
			names = append(names, c.table.Call(rank))
		}
	}
	if len(names) < len(ranks) {
		names = append(names, fmt.Sprintf("and %d more", len(ranks)-len(names)))
	}
	return strings.Join(names, ", ")
}
