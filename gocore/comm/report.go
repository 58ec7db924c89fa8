package comm

import (
	"os"
	"reflect"
	"slices"

	"dfccl/gocore/waits"
)

// post shows a view on the board.
func (p *Process) post(v *view, statement waits.Statement, heard []waits.Statement) {
	if statement.Version = p.statement.Version; !reflect.DeepEqual(statement, p.statement) {
		statement.Version++
	}
	p.statement, p.changed = statement, len(v.ops)+len(p.syncs) > 0

	report := waits.Report{Process: p.id, PID: os.Getpid(), Rank: p.rank, Failure: p.failure, Own: statement, Heard: heard}
	ops := v.ops
	for _, c := range p.comms {
		count := slices.IndexFunc(ops, func(op *standing) bool { return op.comm != c })
		if count < 0 {
			count = len(ops)
		}
		report.Groups, ops = append(report.Groups, c.describe(ops[:count])), ops[count:]
	}
	report.Groups = append(report.Groups, p.closed...)
	if p.board.Post(&report) != nil {
		// Fewer needs can only hide a cycle, which then ends at the timeout.
		report.Own.Needs, report.Heard = nil, nil
		_ = p.board.Post(&report)
	}
}

// describe returns the communicator's part of the report, given its pending operations.
func (c *Comm) describe(ops []*standing) waits.Group {
	const listed = 256
	group := waits.Group{ID: waits.ID(c.table.ID), Name: c.table.Name(), Rank: c.place.Rank, Pending: len(ops)}
	if err := c.table.Failure(); err != nil {
		group.Failure = err.Error()
	}
	if c.proxy != nil {
		group.Ledger = c.proxy.Ledger()
	}
	for rank, global := range c.table.Global {
		group.Members = append(group.Members, waits.Member{Process: c.processOf(rank), Rank: global, Fate: c.fate(rank)})
	}
	for _, op := range ops {
		if len(group.Oldest) < listed || op.thread > 0 {
			group.Oldest = append(group.Oldest, waits.Operation{
				Name: op.name(), Arguments: op.Signature.String(), Since: op.since, Thread: op.thread > 0, Stream: op.streams.Awaited,
				Unsubmitted: op.Unsubmitted, Unready: op.Unready,
			})
		}
	}
	return group
}
