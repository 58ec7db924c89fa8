package simulate

import "slices"

// Wait is an edge of the wait-for graph: Rank is blocked with a collective pending
// that Peer has not started.
type Wait struct {
	Rank       int `json:"rank"`
	Group      int `json:"group"`
	Collective int `json:"collective"`
	Peer       int `json:"peer"`
}

// Cycle is waits of which each one's Peer is the next one's Rank, and the last one's the first's.
type Cycle []Wait

// graph holds each rank's waits, at most one for each peer.
type graph [][]Wait

// waits is for a settled state. Before that a cycle proves nothing, since a rank with
// several resident collectives goes on when any one of them ends.
func (s *state) waits() graph {
	oldest := make([]int, len(s.round)) // Where each rank's pending collectives begin.
	seats := make([]uint64, len(s.arrived))
	for rank, program := range s.round {
		oldest[rank] = s.started[rank]
		for left := s.pending[rank]; left > 0; {
			oldest[rank]--
			if e := program[oldest[rank]]; !s.ended(e) {
				seats[s.number(e)] |= 1 << slices.Index(s.Groups[e.Group].Ranks, rank)
				left--
			}
		}
	}

	g := make(graph, len(s.round))
	for rank, program := range s.round {
		if s.finished(rank) {
			continue // Nobody waits for it, so it is on no cycle.
		}
		var known [MaxRanks]bool
		for _, e := range program[oldest[rank]:s.started[rank]] {
			if s.ended(e) {
				continue
			}
			for seat, peer := range s.Groups[e.Group].Ranks {
				if seats[s.number(e)]>>seat&1 == 0 && !known[peer] {
					known[peer] = true
					g[rank] = append(g[rank], Wait{rank, int(e.Group), int(e.Index), peer})
				}
			}
		}
	}
	return g
}

// cycle searches depth first for a rank that waits for itself, and returns nil if none does.
func (g graph) cycle() Cycle {
	onPath, seen := make([]bool, len(g)), make([]bool, len(g))
	var visit func(rank int) Cycle
	visit = func(rank int) Cycle {
		if onPath[rank] {
			return g.shortest(rank)
		}
		if seen[rank] {
			return nil
		}
		onPath[rank], seen[rank] = true, true
		for _, wait := range g[rank] {
			if found := visit(wait.Peer); found != nil {
				return found
			}
		}
		onPath[rank] = false
		return nil
	}
	for rank := range g {
		if found := visit(rank); found != nil {
			return found
		}
	}
	return nil
}

// shortest searches breadth first, because people read the result. origin is on a cycle.
func (g graph) shortest(origin int) Cycle {
	reachedBy := make([]*Wait, len(g))
	for queue := []int{origin}; reachedBy[origin] == nil; queue = queue[1:] {
		for _, wait := range g[queue[0]] {
			if reachedBy[wait.Peer] == nil {
				reachedBy[wait.Peer], queue = &wait, append(queue, wait.Peer)
			}
		}
	}
	cycle := Cycle{*reachedBy[origin]}
	for rank := cycle[0].Rank; rank != origin; rank = reachedBy[rank].Rank {
		cycle = append(cycle, *reachedBy[rank])
	}
	slices.Reverse(cycle)
	return cycle
}
