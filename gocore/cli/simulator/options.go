package simulator

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"dfccl/gocore/simulate"
	"dfccl/gocore/simulate/drive"
)

const (
	maxRounds = 1_000_000

	singleQueue, resource, synchronisation, dfccl = "single-queue", "resource", "sync", "dfccl"
)

// Options are the flags as typed. A nil one was not given, and its default depends on the others.
type Options struct {
	Grid, Groups, Collectives, Rounds *string

	Disorder, Sync, Resident, Models, Wait string

	Seed uint64
	JSON bool
}

// Simulation is options that have been understood.
type Simulation struct {
	workload *simulate.Workload
	grid     string // Empty with explicit groups.
	chance   simulate.Chance
	rounds   int
	resident int
	models   []string
	waits    drive.Waits
	json     bool
}

func waitNames() []string {
	return []string{drive.AtEnd: "end", drive.AtSyncs: "sync", drive.AtEach: "each"}
}

func badFlag(name, text string, cause error) error {
	if runes := []rune(text); len(runes) > 60 {
		text = string(runes[:57]) + "..."
	}
	return fmt.Errorf("--%s is %q: %w", name, text, cause)
}

func orElse(given *string, fallback string) string {
	if given == nil {
		return fallback
	}
	return *given
}

// Parse returns an error that names the flag at fault.
func (o Options) Parse() (s *Simulation, err error) {
	s = &Simulation{chance: simulate.Chance{Seed: o.Seed}, json: o.JSON}
	switch {
	case o.Grid != nil && o.Groups != nil:
		err = errors.New("give either a grid or --groups, not both")
	case o.Groups != nil:
		err = s.useGroups(*o.Groups, orElse(o.Collectives, "400"))
	default:
		err = s.useGrid(orElse(o.Grid, "4x4x4"), orElse(o.Collectives, "400,1200"))
	}
	if err != nil {
		return nil, err
	}
	if s.chance.Disorder, err = parseProbability(o.Disorder); err != nil {
		return nil, badFlag("disorder", o.Disorder, err)
	}
	if s.chance.Sync, err = parseProbability(o.Sync); err != nil {
		return nil, badFlag("sync", o.Sync, err)
	}
	if s.resident, err = parseWithin(o.Resident, 1, simulate.MaxProgram); err != nil {
		return nil, badFlag("resident", o.Resident, err)
	}
	if s.models, err = parseModels(o.Models); err != nil {
		return nil, badFlag("models", o.Models, err)
	}
	if s.waits = drive.Waits(slices.Index(waitNames(), strings.ToLower(strings.TrimSpace(o.Wait)))); s.waits < 0 {
		return nil, badFlag("wait", o.Wait, errors.New("it must be end, sync or each"))
	}
	// By default the work is about the same at every size.
	const submissions = 10_240_000
	s.rounds = min(max(submissions/s.workload.Submissions(), 1), 1000)
	if o.Rounds != nil {
		if s.rounds, err = parseWithin(*o.Rounds, 1, maxRounds); err != nil {
			return nil, badFlag("rounds", *o.Rounds, err)
		}
	}
	return s, nil
}

// parseCounts returns n counts of collectives, from a list of one or of n.
func parseCounts(text string, n int, what string) ([]int, error) {
	counts, err := parseList(text, ";", 1, simulate.MaxCollectives)
	switch {
	case err != nil:
		return nil, badFlag("collectives", text, err)
	case len(counts) == 1:
		return slices.Repeat(counts, n), nil
	case len(counts) != n:
		return nil, badFlag("collectives", text, fmt.Errorf("that is %d counts; give one, or one for %s", len(counts), what))
	}
	return counts, nil
}

func (s *Simulation) useGrid(text, collectives string) error {
	grid, err := parseGrid(text)
	if err != nil {
		return badFlag("grid", text, err)
	}
	counts, err := parseCounts(collectives, 2, "tensor groups and one for data groups")
	if err != nil {
		return err
	}
	groups, err := grid.Groups(counts[0], counts[1])
	if err == nil {
		s.workload, err = simulate.NewWorkload(groups)
	}
	if err != nil {
		return badFlag("grid", text, err)
	}
	s.grid = grid.String()
	return nil
}

func (s *Simulation) useGroups(text, collectives string) error {
	groups, err := parseGroups(text)
	if err != nil {
		return badFlag("groups", text, err)
	}
	counts, err := parseCounts(collectives, len(groups), fmt.Sprintf("each group (%d)", len(groups)))
	if err != nil {
		return err
	}
	for i := range groups {
		groups[i].Collectives = counts[i]
	}
	if s.workload, err = simulate.NewWorkload(groups); err != nil {
		return badFlag("groups", text, err)
	}
	return nil
}

// parseModels returns them in the order of the report.
func parseModels(text string) ([]string, error) {
	all, chosen := []string{singleQueue, resource, synchronisation, dfccl}, split(strings.ToLower(text), "")
	for _, name := range chosen {
		if name != "all" && !slices.Contains(all, name) {
			return nil, fmt.Errorf("%q is none of %s and all", name, strings.Join(all, ", "))
		}
	}
	if slices.Contains(chosen, "all") {
		return all, nil
	}
	return slices.DeleteFunc(all, func(name string) bool { return !slices.Contains(chosen, name) }), nil
}
