package waits

import (
	"fmt"
	"slices"
	"strings"
)

// Link is a need of one node, and the step that a path takes from it.
type Link struct {
	Node ID
	Need *Need
	Step Step
}

// Path is a chain of links, each leading to the next one's node.
type Path []Link

// Follow walks from a node until the needs end, or lead back to a node that it has passed.
// It prefers a need that leads on to others. cycle is the path's looping tail, if it has one.
func (g Graph) Follow(node ID) (path, cycle Path) { return follow(g.byNode(), node) }

func follow(index map[ID][]*Need, node ID) (path, cycle Path) {
	for {
		if at := slices.IndexFunc(path, func(l Link) bool { return l.Node == node }); at >= 0 {
			return path, path[at:]
		}
		needs := index[node]
		if len(needs) == 0 {
			return path, nil
		}
		leadsOn := func(n *Need) bool { return len(n.Until) > 0 && len(index[n.Until[0].Node]) > 0 }
		need := needs[max(0, slices.IndexFunc(needs, leadsOn))]
		if len(need.Until) == 0 {
			return append(path, Link{Node: node, Need: need}), nil
		}
		path, node = append(path, Link{node, need, need.Until[0]}), need.Until[0].Node
	}
}

// Cycles returns the cycles that the nodes of a knot lead to, each once.
func (g Graph) Cycles() (cycles []Path) {
	index, seen := g.byNode(), Set{}
	for _, n := range g {
		// Every cycle passes through some need's step.
		if len(n.Until) == 0 || seen[n.Until[0].Node] {
			continue
		}
		path, cycle := follow(index, n.Until[0].Node)
		if len(cycle) > 0 && !seen[cycle[0].Node] {
			cycles = append(cycles, cycle)
		}
		for _, link := range path {
			seen[link.Node] = true
		}
	}
	return cycles
}

// Groups returns the groups of the path's operations.
func (p Path) Groups() (groups []ID) {
	for _, link := range p {
		if group := link.Need.Group; group != 0 && !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	return groups
}

// Lines says, for each operation that the path steps to, who waits for it and who holds it up.
// A cycle reads the same wherever it was entered.
func (p Path) Lines() (lines []string) {
	loops := len(p) > 0 && p[len(p)-1].Step.Node == p[0].Node
	for i, link := range p {
		line := link.Step.Text
		if line == "" {
			continue
		}
		if i+1 < len(p) || loops {
			line += ", which " + p[(i+1)%len(p)].Need.Because
		}
		lines = append(lines, line)
	}
	if loops && len(lines) > 0 {
		first := slices.Index(lines, slices.Min(lines))
		lines = slices.Concat(lines[first:], lines[:first])
	}
	return lines
}

// String gives the lines, indented and each after a line break, as far as they fit in an error.
func (p Path) String() string {
	const room = 1400
	var text strings.Builder
	lines := p.Lines()
	for i, line := range lines {
		if text.Len()+len(line) > room {
			fmt.Fprintf(&text, "\n  and %d more, which `dfccl status` shows while the job waits", len(lines)-i)
			break
		}
		text.WriteString("\n  " + line)
	}
	return text.String()
}

// Advice says what to change about a cycle.
const Advice = "Check that no rank skips a call. Then issue these in the same order on every rank, " +
	"or submit them all asynchronously before waiting for any."
