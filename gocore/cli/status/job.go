package status

import (
	"cmp"
	"slices"
	"time"

	"dfccl/gocore/waits"
)

// Job is the processes that some chain of communicators connects. Ranks are global.
type Job struct {
	Ranks []Rank `json:"ranks"`
	// Culprits hold others up, and wait for nobody themselves.
	Culprits []int   `json:"culprits"`
	Cycles   []Cycle `json:"cycles"`
}

// Rank is one process.
type Rank struct {
	Rank int `json:"rank"`
	// PID is 0 for a process that has ended, or that is in a container out of sight.
	PID   int    `json:"pid"`
	State string `json:"state"`
	// Silent is how long it has not responded, in seconds.
	Silent   float64 `json:"silent_seconds"`
	WaitsFor []int   `json:"waits_for"`
	HoldsUp  []int   `json:"holds_up"`
	Groups   []Group `json:"groups"`
}

// The states of a rank.
const (
	running = "running"
	waiting = "waiting"
	frozen  = "not responding"
	dead    = "died or exited"
	closed  = "closed"
)

// Group is a rank's view of one communicator.
type Group struct {
	Name    string `json:"name"`
	Ranks   []int  `json:"ranks"`
	Failure string `json:"failure"`
	Pending int    `json:"pending"`
	// Operations holds the oldest of those.
	Operations []Operation `json:"operations"`
}

// Operation is a pending operation.
type Operation struct {
	Name        string  `json:"name"`
	Arguments   string  `json:"arguments"`
	Age         float64 `json:"age_seconds"`
	Thread      bool    `json:"thread_waits"`
	Stream      bool    `json:"stream_waits"`
	Unsubmitted []int   `json:"not_submitted_by"`
	Unready     []int   `json:"not_started_by"`
}

// Cycle is a cycle of waits.
type Cycle struct {
	Certain bool     `json:"certain"`
	Waits   []string `json:"waits"`
}

// Sighting is one board, as it was read.
type Sighting struct {
	Report *waits.Report
	PID    int
	Silent time.Duration
}

func isOpen(g waits.Group) bool { return !g.Closed }

// Connect sorts sightings into jobs, and leaves out those of which no process is live and has a communicator.
func Connect(all []Sighting) (jobs [][]Sighting) {
	byProcess, taken := map[waits.ID]Sighting{}, waits.Set{}
	for _, s := range all {
		byProcess[s.Report.Process] = s
	}
	slices.SortStableFunc(all, func(a, b Sighting) int { return cmp.Compare(a.PID, b.PID) })
	for _, first := range all {
		if first.PID == 0 || taken[first.Report.Process] || !slices.ContainsFunc(first.Report.Groups, isOpen) {
			continue
		}
		job := []Sighting{first}
		taken[first.Report.Process] = true
		for i := 0; i < len(job); i++ {
			for _, group := range job[i].Report.Groups {
				for _, member := range group.Members {
					if s, seen := byProcess[member.Process]; seen && !taken[member.Process] {
						job, taken[member.Process] = append(job, s), true
					}
				}
			}
		}
		slices.SortStableFunc(job, func(a, b Sighting) int { return cmp.Compare(a.Report.Rank, b.Report.Rank) })
		jobs = append(jobs, job)
	}
	return jobs
}

// Describe works out who holds up whom in one job.
func Describe(sightings []Sighting, now time.Time) Job {
	job, ended := Job{Culprits: []int{}, Cycles: []Cycle{}}, waits.Set{}
	var graph waits.Graph
	for _, s := range sightings {
		for _, group := range s.Report.Groups {
			for _, member := range group.Members {
				ended[member.Process] = ended[member.Process] || member.Fate == dead
			}
		}
	}
	for _, s := range sightings {
		rank := describeRank(s, ended[s.Report.Process], now)
		if job.Ranks = append(job.Ranks, rank); rank.State == running || rank.State == waiting {
			graph = append(graph, s.Report.Own.Needs...)
		}
	}
	for i := range job.Ranks {
		rank := &job.Ranks[i]
		for _, other := range job.Ranks {
			if slices.Contains(other.WaitsFor, rank.Rank) {
				rank.HoldsUp = append(rank.HoldsUp, other.Rank)
			}
		}
		if len(rank.HoldsUp) > 0 && rank.State != waiting {
			job.Culprits = append(job.Culprits, rank.Rank)
		}
	}
	for _, grade := range []waits.Grade{waits.Certain, waits.Possible} {
		for _, cycle := range graph.Firm(grade).Knot().Cycles() {
			job.Cycles = append(job.Cycles, Cycle{grade == waits.Certain, cycle.Lines()})
		}
		if len(job.Cycles) > 0 {
			break
		}
	}
	return job
}

func describeRank(s Sighting, ended bool, now time.Time) Rank {
	rank := Rank{Rank: s.Report.Rank, PID: s.PID, State: running, WaitsFor: []int{}, HoldsUp: []int{}, Groups: []Group{}}
	for _, g := range s.Report.Groups {
		if isOpen(g) {
			rank.Groups = append(rank.Groups, describeGroup(g, now))
		}
	}
	switch {
	case ended:
		rank.State = dead
	case len(rank.Groups) == 0:
		rank.State = closed
	case s.Silent > 0:
		rank.State, rank.Silent = frozen, s.Silent.Seconds()
	default:
		for _, group := range rank.Groups {
			for _, op := range group.Operations {
				others := slices.DeleteFunc(slices.Concat(op.Unsubmitted, op.Unready), func(r int) bool { return r == rank.Rank })
				if rank.WaitsFor = append(rank.WaitsFor, others...); len(others) > 0 && (op.Thread || op.Stream) {
					rank.State = waiting
				}
			}
		}
		slices.Sort(rank.WaitsFor)
		rank.WaitsFor = slices.Compact(rank.WaitsFor)
	}
	return rank
}

func describeGroup(g waits.Group, now time.Time) Group {
	group := Group{Name: g.Name, Failure: g.Failure, Pending: g.Pending, Operations: []Operation{}}
	for _, member := range g.Members {
		group.Ranks = append(group.Ranks, member.Rank)
	}
	global := func(ranks []int) []int {
		mapped := []int{}
		for _, rank := range ranks {
			mapped = append(mapped, group.Ranks[rank])
		}
		return mapped
	}
	for _, op := range g.Oldest {
		group.Operations = append(group.Operations, Operation{
			op.Name, op.Arguments, max(0, now.Sub(op.Since)).Seconds(), op.Thread, op.Stream, global(op.Unsubmitted), global(op.Unready),
		})
	}
	return group
}
