package match

import (
	"sync/atomic"
)

// Round is one attempt by the survivors of a failure to form a new communicator. Any rank
// may settle either word, once, so all agree however many die on the way.
type Round struct {
	Members atomic.Uint64 // A bit per rank, or 0 until it is settled.
	Outcome atomic.Uint64 // 0, Formed or Spoilt.
}

// The outcomes of a round.
const (
	Formed = 1 + iota
	Spoilt
)

// Survivor is one rank's part in the rounds.
type Survivor struct {
	// Stage is 2r+1 once the rank has come to round r, and 2r+2 once it has its new communicator.
	// Each store publishes the rest.
	Stage     atomic.Uint64
	Completed [2]uint64
	Last      [256]byte // Up to the first 0.
}

// Round returns a round, of which there are as many as a communicator can have ranks.
func (t *Table) Round(number int) *Round { return &t.head.rounds[number] }

// Survivor returns a rank's part.
func (t *Table) Survivor(rank int) *Survivor { return &t.notes[rank].Survivor }

// Progress returns how many collectives without a key this rank has submitted, and how many
// it had finished before the first that it has not. The second of each pair counts those
// that an in-order communicator has on the GPU.
func (t *Table) Progress() (submitted, completed [2]uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	completed = t.next
	// No slot is reused before all its seats are done, so every unfinished operation is still here.
	for index := range t.slots {
		e := &t.slots[index]
		tag := e.named.Load()
		if tag == 0 || e.joined.Load()>>t.Rank&1 == 0 {
			continue
		}
		n, captured := e.name, e.signature.Captured
		if n[0]&^nameDevice == 0 && !captured && e.claim.Load()>>1 == tag && !t.Place(uint32(index), t.Rank).Reached(tag, Done) {
			sequence := n[0] / nameDevice
			completed[sequence] = min(completed[sequence], n[1])
		}
	}
	return t.next, completed
}
