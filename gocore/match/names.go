package match

import (
	"fmt"
	"sync/atomic"
)

// World is the name of a process's first communicator, which messages leave out.
const World = "world"

// Names is how messages refer to a communicator and its ranks.
type Names struct {
	ID uint64 // The same on every rank, and no other communicator's.
	// Global holds each rank's rank in its job. It may be nil, for a communicator that is the job.
	Global []int
	// Seated holds the ranks of this host, which alone share the table. It is nil if those are all.
	Seated []int
	name   atomic.Pointer[string]
}

// Name returns the communicator's name.
func (n *Names) Name() string {
	if name := n.name.Load(); name != nil {
		return *name
	}
	return World
}

// SetName changes the name on this rank.
func (n *Names) SetName(name string) { n.name.Store(&name) }

// RankOf returns the rank that has a place in the table.
func (n *Names) RankOf(place int) int {
	if n.Seated != nil {
		return n.Seated[place]
	}
	return place
}

// Who names the rank that has a place in the table.
func (n *Names) Who(place int) string { return n.Call(n.RankOf(place)) }

// Call names a rank.
func (n *Names) Call(rank int) string {
	if n.Global != nil && n.Global[rank] != rank {
		return fmt.Sprintf("rank %d (global rank %d)", rank, n.Global[rank])
	}
	return fmt.Sprintf("rank %d", rank)
}
