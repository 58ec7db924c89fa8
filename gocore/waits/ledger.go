package waits

import "slices"

// Ledger is how far a rank has got in a group that spans hosts, where no table tells.
// It is taken after the statement that it comes with.
type Ledger struct {
	// Finished is a fingerprint of the collectives that have ended there. Only if that is the
	// reader's own does a collective that is not pending there have yet to be submitted.
	Finished uint64
	Pending  map[uint64]Entry `json:",omitempty"` // By name.
	Partial  bool             `json:",omitempty"` // Pending leaves some out.
	Pairs    map[int]Pair     `json:",omitempty"` // By the other rank.
	// An extract holds only the names that were Asked, which its reader fills in.
	Extracted bool     `json:",omitempty"`
	Asked     []uint64 `json:"-"`
}

// Entry describes the first of the pending operations of one name.
type Entry struct {
	Uses      int
	Arguments string
	Begun     bool
}

// Pair is a rank's transfers with another.
type Pair struct {
	Sent      uint64   // How many sends it has submitted.
	Unmatched []uint64 `json:",omitempty"` // The numbers of some of the other's, for which it has no receive.
}

// Knows reports whether a name that is not in Pending is not pending.
func (l *Ledger) Knows(name uint64) bool {
	return !l.Partial && (!l.Extracted || slices.Contains(l.Asked, name))
}

// Extract returns what one rank needs to place the operations of some names.
func (l *Ledger) Extract(rank int, names []uint64) *Ledger {
	e := &Ledger{Finished: l.Finished, Partial: l.Partial, Extracted: true, Pending: map[uint64]Entry{}}
	if pair, known := l.Pairs[rank]; known {
		e.Pairs = map[int]Pair{rank: pair}
	}
	for _, name := range names {
		if entry, pending := l.Pending[name]; pending {
			e.Pending[name] = entry
		}
	}
	return e
}
