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
	c.wildcards.alone.Store(c.place.Size > 1 && (dead|left).Count() == c.place.Size-1)
	return changed
}

// fate says what became of a rank that will do no more.
func (c *Comm) fate(rank int) string {
	switch {
	case c.dead.Has(rank):
		return "died or exited"
	case c.left.Has(rank):
		return "closed the communicator"
	}
	return ""
}

// diagnose fails the communicators whose operations will not finish. Both executors watch the table.
func (p *Process) diagnose(v *view) {
	for _, op := range v.ops {
		if op.wildcard == nil && op.comm.table.Failure() == nil {
			if err := op.departure(); err != nil {
				_ = op.comm.table.Fail(err)
			}
		}
	}
	for _, cycle := range v.graph.Firm(waits.Certain).Knot().Cycles() {
		failure := &fault.Error{Code: fault.Deadlock, Text: fmt.Sprintf("deadlock:%s\n%s", cycle, waits.Advice)}
		for _, group := range cycle.Groups() {
			failure.Groups = append(failure.Groups, uint64(group))
		}
		for _, c := range p.comms {
			if slices.Contains(failure.Groups, c.table.ID) {
				_ = c.table.Fail(failure)
			}
		}
	}
	for _, op := range v.ops {
		switch table := op.comm.table; {
		case table.Failure() != nil || op.Unfinished() == 0:
		case v.now.Sub(op.since) >= table.Timeout:
			_ = table.Fail(fault.New(fault.Timeout, "%s timed out after %v in %s%s",
				table.Who(table.Rank), table.Timeout, v.explain(op), op.excuse()))
		case op.streams.Awaited && op.missing() != 0 && p.census.ignoresInterrupt():
			_ = table.Fail(fault.New(fault.Interrupted, "%s was interrupted while a stream waited in %s", table.Who(table.Rank), v.explain(op)))
		}
	}
}

// departure returns the failure of an operation that needs a rank that has gone.
func (op *standing) departure() error {
	c := op.comm
	// A rank that closed may have done so because of one that died.
	gone := cmp.Or(op.Unfinished()&c.dead, op.Unfinished()&c.left)
	if gone == 0 && op.waitedFor() {
		gone = c.hopeless(op.id.slot, op.route)
	}
	for rank := range gone.All() {
		text := fmt.Sprintf("%s %s before it finished %s, which %s waits for",
			c.table.Who(rank), cmp.Or(c.fate(rank), "closed the communicator"), op, c.table.Who(c.place.Rank))
		if failure := c.peers[rank].board.Report().Failure; failure != "" {
			text += earlier + failure
		}
		return fault.New(fault.Peer, "%s", text)
	}
	return nil
}

// excuse passes on the failure of a rank that has not come. If that was the timeout of a
// cycle, nothing else is left of the cycle.
func (op *standing) excuse() string {
	for rank := range op.missing().All() {
		if known := op.comm.peers[rank]; op.wildcard == nil && known.id != op.comm.process.id {
			if failure := known.board.Report().Failure; failure != "" {
				return fmt.Sprintf("\nThe wait was for %s.%s%s", op.comm.table.Who(rank), earlier, failure)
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
	for _, stage := range []struct {
		text  string
		ranks task.Ranks
	}{
		{"not submitted by", op.Unsubmitted}, {"submitted but not yet started by", op.Unready}, {"not finished by", op.Started},
	} {
		if stage.ranks != 0 && (stage.ranks != op.Started || op.missing() == 0 || op.comm.silent(op.Started, v.now) != 0) {
			causes = append(causes, stage.text+" "+op.comm.list(stage.ranks, v.now))
		}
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
func (c *Comm) silent(ranks task.Ranks, now time.Time) (silent task.Ranks) {
	for rank := range (ranks &^ c.dead &^ c.left).All() {
		if c.peers[rank].board.Silent(now) > 0 {
			silent |= 1 << rank
		}
	}
	return silent
}

func (c *Comm) list(ranks task.Ranks, now time.Time) string {
	var names []string
	for rank := range ranks.All() {
		name := c.table.Who(rank)
		if silent := c.peers[rank].board.Silent(now); silent > 0 {
			name += fmt.Sprintf(" (not responding for %v)", silent.Round(time.Second))
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}
