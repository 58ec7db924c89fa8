package waits

import "slices"

// ID names a node, a process or a group, and is the same in every process.
type ID uint64

// Grade is how sure a process is of a need.
type Grade uint8

// The grades.
const (
	// Possible holds unless another thread or stream is still going to act.
	Possible Grade = iota
	// Likely is the same, but the wait is the main thread's or has lasted long.
	Likely
	// Certain holds whatever the program does.
	Certain
)

// Need says that none of Nodes can come before one of Until has. With no Until, it only explains.
type Need struct {
	Nodes []ID
	Until []Step
	Grade Grade
	// Yields marks the need of a call that gives it up rather than wait in a cycle.
	Yields bool `json:",omitempty"`
	// Because completes "... an operation, which", if the nodes are operations of Group.
	Because string `json:",omitempty"`
	Group   ID     `json:",omitempty"`
}

// Step leads to a node. If that is an operation, Text says who waits for which.
type Step struct {
	Node ID
	Text string `json:",omitempty"`
}

// Graph is a set of needs.
type Graph []Need

// Set is a set of nodes.
type Set map[ID]bool

func (s Set) covers(n *Need) bool {
	return len(n.Until) > 0 && !slices.ContainsFunc(n.Until, func(step Step) bool { return !s[step.Node] })
}

func (s Set) add(n *Need) {
	for _, node := range n.Nodes {
		s[node] = true
	}
}

// Where returns the needs that pass a test.
func (g Graph) Where(keep func(*Need) bool) (kept Graph) {
	for i := range g {
		if keep(&g[i]) {
			kept = append(kept, g[i])
		}
	}
	return kept
}

// Firm returns the needs of at least a grade that no call gives up.
func (g Graph) Firm(least Grade) Graph {
	return g.Where(func(n *Need) bool { return n.Grade >= least && !n.Yields })
}

// Knot returns the needs that can never be met, because each of their steps leads to another of them.
func (g Graph) Knot() Graph {
	for {
		stuck := Set{}
		for i := range g {
			stuck.add(&g[i])
		}
		kept := g.Where(stuck.covers)
		if len(kept) == len(g) {
			return kept
		}
		g = kept
	}
}

// Behind returns the nodes that cannot come before a node, itself included.
func (g Graph) Behind(node ID) Set {
	behind := Set{node: true}
	for before := -1; before != len(g); {
		before = len(g)
		g = g.Where(func(n *Need) bool {
			met := behind.covers(n)
			if met {
				behind.add(n)
			}
			return !met
		})
	}
	return behind
}

func (g Graph) byNode() map[ID][]*Need {
	index := map[ID][]*Need{}
	for i := range g {
		for _, node := range g[i].Nodes {
			index[node] = append(index[node], &g[i])
		}
	}
	return index
}

// Reach returns the nodes that some chain of needs leads to from any of roots, those included.
func (g Graph) Reach(roots Set) Set {
	index, reached := g.byNode(), Set{}
	var visit func(ID)
	visit = func(node ID) {
		if reached[node] {
			return
		}
		reached[node] = true
		for _, n := range index[node] {
			for _, step := range n.Until {
				visit(step.Node)
			}
		}
	}
	for root := range roots {
		visit(root)
	}
	return reached
}

// About returns the needs of some nodes only.
func (g Graph) About(nodes Set) (kept Graph) {
	for _, n := range g {
		n.Nodes = slices.DeleteFunc(slices.Clone(n.Nodes), func(node ID) bool { return !nodes[node] })
		if len(n.Nodes) > 0 {
			kept = append(kept, n)
		}
	}
	return kept
}
