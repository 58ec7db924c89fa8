package match

import (
	"errors"
	"fmt"
	"slices"

	"dfccl/gocore/fault"
)

// Fail fails the communicator on every rank, unless it has failed already, and
// returns the failure that stands.
func (t *Table) Fail(err error) error {
	t.failing.Do(func() {
		me, text := t.Member(t.Rank), err.Error()
		if cause, ok := errors.AsType[*fault.Error](err); ok && (cause.Code == fault.Deadlock || cause.Relayed) {
			me.relayed = cause.Relayed
			copy(me.groups[:], cause.Groups)
		} else if name := t.Name(); name != World {
			text = fmt.Sprintf("in group %.80q, %s", name, text)
		}
		me.code, me.length = fault.CodeOf(err), uint32(copy(me.text[:], text))
		t.head.failed.CompareAndSwap(0, uint32(t.Rank)+1)
		for rank := range t.Size {
			t.Member(rank).Bell.Ring()
		}
	})
	return t.Failure()
}

// Relay is Fail for what a rank on another host has found.
func (t *Table) Relay(failure fault.Error) {
	failure.Relayed = true
	_ = t.Fail(&failure)
}

// Failure returns the communicator's failure, or nil.
func (t *Table) Failure() error {
	if failed := t.head.failed.Load(); failed != 0 {
		return t.failureOf(int(failed - 1))
	}
	return nil
}

func (t *Table) failureOf(rank int) error {
	m := t.Member(rank)
	code := m.code
	if (rank != t.Rank || m.relayed) && code != fault.Mismatch && code != fault.Timeout && code != fault.Deadlock {
		code = fault.Peer
	}
	groups := m.groups[:]
	if end := slices.Index(groups, 0); end >= 0 {
		groups = groups[:end]
	}
	return &fault.Error{Code: code, Text: string(m.text[:m.length]), Groups: append([]uint64(nil), groups...), Relayed: m.relayed}
}

// FailedHere reports whether the failure that stands is this rank's finding.
func (t *Table) FailedHere() bool {
	return t.head.failed.Load() == uint32(t.Rank)+1 && !t.Member(t.Rank).relayed
}
