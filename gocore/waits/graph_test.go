package waits

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// need says that a node waits for any one of some others.
func need(node ID, anyOf ...ID) Need {
	n := Need{Nodes: []ID{node}, Grade: Certain, Group: 100 + node%2, Because: fmt.Sprint("holds ", node)}
	for _, other := range anyOf {
		n.Until = append(n.Until, Step{other, fmt.Sprintf("%d waits for %d", node, other)})
	}
	return n
}

func nodes(g Graph) []ID { return slices.Sorted(maps.Keys(g.byNode())) }

func TestKnot(t *testing.T) {
	doubtful, yielding := need(2, 1), need(2, 1)
	doubtful.Grade, yielding.Yields = Likely, true
	for name, test := range map[string]struct {
		graph  Graph
		stuck  []ID
		cycles int
	}{
		"a chain":                  {Graph{need(1, 2), need(2, 3), need(3)}, nil, 0},
		"a cycle with a tail":      {Graph{need(3, 1), need(1, 2), need(2, 1)}, []ID{1, 2, 3}, 1},
		"two cycles":               {Graph{need(1, 2), need(2, 1), need(3, 3)}, []ID{1, 2, 3}, 2},
		"one way out is enough":    {Graph{need(1, 2, 3), need(2, 1)}, nil, 0},
		"every way out is blocked": {Graph{need(1, 2, 3), need(2, 1), need(3, 1)}, []ID{1, 2, 3}, 1},
		"every need must be met":   {Graph{need(1, 3), need(1, 2), need(2, 1)}, []ID{1, 2}, 1},
		"a doubtful need":          {Graph{need(1, 2), doubtful}, nil, 0},
		"a need that yields":       {Graph{need(1, 2), yielding}, nil, 0},
	} {
		knot := test.graph.Firm(Certain).Knot()
		if !slices.Equal(nodes(knot), test.stuck) || len(knot.Cycles()) != test.cycles {
			t.Errorf("%s: nodes %v are stuck, in %d cycles", name, nodes(knot), len(knot.Cycles()))
		}
	}
}

func TestBehindAndReach(t *testing.T) {
	g := Graph{need(4, 3), need(3, 1, 2), need(2, 1), need(5, 1, 6), need(7)}
	if behind := slices.Sorted(maps.Keys(g.Behind(1))); !slices.Equal(behind, []ID{1, 2, 3, 4}) {
		t.Errorf("behind 1 are %v", behind)
	}
	if reached := nodes(g.About(g.Reach(Set{3: true}))); !slices.Equal(reached, []ID{2, 3}) {
		t.Errorf("3 leads to the needs of %v", reached)
	}
}

func TestACycleReadsTheSameFromAnywhere(t *testing.T) {
	g := Graph{need(1, 9), need(1, 2), need(2, 3), need(3, 1), need(4, 2)}
	const want = "\n  1 waits for 2, which holds 2\n  2 waits for 3, which holds 3\n  3 waits for 1, which holds 1"
	for _, start := range nodes(g) {
		if _, cycle := g.Follow(start); cycle.String() != want || len(cycle.Groups()) != 2 {
			t.Errorf("from %d, groups %v:%s", start, cycle.Groups(), cycle)
		}
	}
}

func TestALongPathIsCut(t *testing.T) {
	var g Graph
	for node := range ID(200) {
		g = append(g, need(node, node+1))
	}
	path, cycle := g.Follow(0)
	text := path.String()
	rest := fmt.Sprintf("and %d more", 200-strings.Count(text, "waits for"))
	if cycle != nil || len(text) > 1500 || !strings.Contains(text, rest) {
		t.Errorf("cycle %v, path:%s", cycle, text)
	}
}
