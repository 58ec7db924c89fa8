package simulator

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"dfccl/gocore/simulate"
	"dfccl/gocore/simulate/drive"
)

type report struct {
	Grid   string `json:"grid,omitempty"`
	Ranks  int    `json:"ranks"`
	Rounds int    `json:"rounds"`
	simulate.Chance
	Resident int              `json:"resident"`
	Wait     string           `json:"wait"`
	Results  []*result        `json:"results"`
	Groups   []simulate.Group `json:"groups"`
}

type result struct {
	Model      string  `json:"model"`
	Deadlocked int     `json:"deadlocked"`
	Share      float64 `json:"share"`
	// FirstRound counts from 1. Cycle is from that round.
	FirstRound int            `json:"first_round,omitempty"`
	Cycle      simulate.Cycle `json:"cycle,omitempty"`
	// Totals is nil but for dfccl.
	*drive.Totals
}

func (s *Simulation) newReport(totals *drive.Totals) *report {
	r := &report{
		Grid: s.grid, Ranks: s.workload.Ranks(), Rounds: s.rounds, Chance: s.chance,
		Resident: s.resident, Wait: waitNames()[s.waits], Groups: s.workload.Groups,
	}
	for _, model := range s.models {
		row := &result{Model: model}
		if model == dfccl {
			row.Totals = totals
		}
		r.Results = append(r.Results, row)
	}
	return r
}

func (r *result) count(round int, deadlocked bool, cycle simulate.Cycle) {
	if deadlocked {
		if r.Deadlocked++; r.Deadlocked == 1 {
			r.FirstRound, r.Cycle = round, cycle
		}
	}
	r.Share = float64(r.Deadlocked) / float64(round)
}

func (r *report) writeJSON(out io.Writer) error { return json.NewEncoder(out).Encode(r) }

func (r *report) text() string {
	var b strings.Builder
	r.describe(&b)
	fmt.Fprintf(&b, "\n%-26s %10s %9s\n", "Model", "Deadlocked", "Share")
	for _, row := range r.Results {
		decimals := max(2, len(strconv.Itoa(r.Rounds-1))-2) // One round must not print as 0.
		fmt.Fprintf(&b, "%-26s %10d %8.*f%%\n", r.label(row), row.Deadlocked, decimals, 100*row.Share)
	}
	for _, row := range r.Results {
		if row.Cycle != nil {
			r.explain(&b, row)
		}
		if t := row.Totals; t != nil {
			fmt.Fprintf(&b, "\ndfccl: %s checked, all exact. %d stalled, and %s returned past a stall.\n",
				plural(t.Checked, "result"), t.Stalled, plural(t.StalledSyncs, "sync"))
		}
	}
	if r.Disorder == 1 {
		b.WriteString("\nAt a disorder of 1 every rank reverses its order, so they all agree again. Try 0.5.\n")
	}
	return b.String()
}

func (r *report) describe(b *strings.Builder) {
	var counts []int
	for _, g := range r.Groups {
		counts = append(counts, g.Collectives)
	}
	slices.Sort(counts)
	collectives := plural(counts[len(counts)-1], "collective")
	if counts = slices.Compact(counts); len(counts) == 2 {
		collectives = fmt.Sprint(counts[0], " or ", collectives)
	} else if len(counts) > 2 {
		collectives = fmt.Sprint(counts[0], " to ", collectives)
	}
	b.WriteString(plural(r.Ranks, "rank"))
	if r.Grid != "" {
		fmt.Fprintf(b, " (tensor x data x pipeline = %s)", r.Grid)
	}
	fmt.Fprintf(b, " in %s of %s.\n%s with disorder %g, sync %g and seed %d.\n",
		plural(len(r.Groups), "group"), collectives, plural(r.Rounds, "round"), r.Disorder, r.Sync, r.Seed)
}

func plural[N int | int64](count N, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

func (r *report) label(row *result) string {
	switch row.Model {
	case resource:
		return fmt.Sprintf("%s (%d resident)", resource, r.Resident)
	case dfccl:
		return fmt.Sprintf("%s (wait at %s)", dfccl, r.Wait)
	}
	return row.Model
}

func (r *report) explain(b *strings.Builder, row *result) {
	hold := map[string]string{
		singleQueue: "has its queue held by", resource: "is full, and holds", synchronisation: "is in a sync behind",
	}[row.Model]
	fmt.Fprintf(b, "\nA cycle under the %s model, in round %d:\n", row.Model, row.FirstRound)
	for _, wait := range row.Cycle {
		fmt.Fprintf(b, "  rank %d %s collective %d of %s, which rank %d has not started\n",
			wait.Rank, hold, wait.Collective, r.Groups[wait.Group].Name, wait.Peer)
	}
}
