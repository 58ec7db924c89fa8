package waits

import "time"

// Report is what a process tells its peers and the status command about itself.
type Report struct {
	Process ID
	PID     int
	Rank    int // Its global rank.
	Groups  []Group
	// Failure is the first failure of any of its groups, which may be why it goes.
	Failure string
	Own     Statement
	Heard   []Statement
}

// Statement is one process's part of the graph.
type Statement struct {
	Process ID
	Version uint64
	// Next is its first submission after this statement.
	Next ID
	// Takes is the kinds of send, in order, that it may match before Next, with receives from any source.
	Takes []ID `json:",omitempty"`
	Needs Graph
}

// Group is one rank's view of a communicator. Ranks in its operations are the group's.
type Group struct {
	ID      ID
	Name    string
	Rank    int
	Members []Member
	Closed  bool
	Failure string
	Pending int
	Oldest  []Operation
	Ledger  *Ledger `json:",omitempty"`
}

// Member is a rank of a group.
type Member struct {
	Process ID
	Rank    int    // Its global rank.
	Fate    string // What became of it, if it will do no more.
}

// Operation is a pending operation. Since is the moment of its submission.
type Operation struct {
	Name, Arguments      string
	Since                time.Time
	Thread, Stream       bool // Whether one waits for it.
	Unsubmitted, Unready []int
}
