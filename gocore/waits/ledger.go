package waits

// Ledger is how far a rank has got in a group that spans hosts, where no table tells.
// It is taken after the statement that it comes with.
type Ledger struct {
	// Finished is a fingerprint of the collectives that have ended there. Only if that is the
	// reader's own does a collective that is not pending there have yet to be submitted.
	Finished uint64
	Pending  map[uint64]Entry `json:",omitempty"` // By name.
	Partial  bool             `json:",omitempty"` // Pending leaves some out.
	Pairs    map[int]Pair     `json:",omitempty"` // By the other rank.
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
