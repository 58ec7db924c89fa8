package simulate

// Model says what keeps a rank from starting its next collective.
type Model struct {
	// Resident is how many collectives a rank can have started and not ended, or 0 for any number.
	Resident int
	// Syncs makes a device sync wait for all that the rank has started. Otherwise it is ignored.
	Syncs bool
}

// state is a round part of the way through.
type state struct {
	*Workload
	model Model
	round Round

	started []int   // By rank: how much of its program.
	pending []int   // By rank: collectives that it has started and that have not ended.
	arrived []uint8 // By collective: members that have started it.
}

// Deadlock returns a cycle of waits that the round ends in, or nil if it finishes.
// A start never prevents another, so the timing of the ranks makes no difference.
func (w *Workload) Deadlock(m Model, round Round) Cycle {
	s := w.begin(m, round)
	s.settle()
	return s.waits().cycle()
}

func (w *Workload) begin(m Model, round Round) *state {
	return &state{
		Workload: w, model: m, round: round,
		started: make([]int, len(round)), pending: make([]int, len(round)),
		arrived: make([]uint8, w.first[len(w.Groups)]),
	}
}

func (s *state) number(e Event) int { return s.first[e.Group] + int(e.Index) }

func (s *state) ended(e Event) bool {
	return int(s.arrived[s.number(e)]) == len(s.Groups[e.Group].Ranks)
}

func (s *state) finished(rank int) bool { return s.started[rank] == len(s.round[rank]) }

func (s *state) blocked(rank int) bool {
	pending := s.pending[rank]
	return pending > 0 && (pending == s.model.Resident || s.model.Syncs && s.round[rank][s.started[rank]-1].Sync)
}

// start takes a rank one event on, and returns the ranks for which that ends a collective.
func (s *state) start(rank int) (released []int) {
	e := s.round[rank][s.started[rank]]
	s.started[rank]++
	s.pending[rank]++
	if s.arrived[s.number(e)]++; !s.ended(e) {
		return nil
	}
	released = s.Groups[e.Group].Ranks
	for _, member := range released {
		s.pending[member]--
	}
	return released
}

// settle runs until every rank is finished or blocked.
func (s *state) settle() {
	due, listed := make([]int, len(s.round)), make([]bool, len(s.round))
	for rank := range due {
		due[rank], listed[rank] = rank, true
	}
	for len(due) > 0 {
		rank := due[len(due)-1]
		due = due[:len(due)-1]
		for !s.finished(rank) && !s.blocked(rank) {
			for _, member := range s.start(rank) {
				if !listed[member] {
					due, listed[member] = append(due, member), true
				}
			}
		}
		listed[rank] = false
	}
}
