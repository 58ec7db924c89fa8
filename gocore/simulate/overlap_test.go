package simulate

import (
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var overlapRounds = flag.Int("overlap.rounds", 0, "run the overlap test on this many rounds of the paper's size")

// freeGrouping is the 64 GPUs in 32 groups that the paper's authors published results for.
func freeGrouping(t *testing.T, few, many int) *Workload {
	var groups []Group
	for i, ranks := range [][]int{
		{0, 1, 24}, {1, 3, 25}, {0, 2, 26}, {0, 4, 27}, {1, 4, 28}, {2, 4, 29}, {3, 4, 30},
		{5, 7, 31}, {5, 6, 32}, {6, 8, 33}, {5, 9, 34}, {6, 9, 35}, {7, 9, 36}, {8, 9, 37},
		{10, 12, 38}, {10, 11, 39}, {11, 13, 40}, {10, 14, 41}, {11, 14, 42}, {12, 14, 43}, {13, 14, 44},
		{15, 16, 45}, {15, 17, 46}, {17, 18, 47}, {15, 19, 48}, {16, 19, 49}, {17, 19, 50}, {18, 19, 51},
		{4, 20, 21, 22, 23, 52, 53, 54}, {9, 20, 21, 22, 23, 55, 56, 57},
		{14, 20, 21, 22, 23, 58, 59, 60}, {19, 20, 21, 22, 23, 61, 62, 63},
	} {
		groups = append(groups, Group{Ranks: ranks, Collectives: many})
		if i < 14 || i == 28 || i == 29 {
			groups[i].Collectives = few
		}
	}
	w, err := NewWorkload(groups)
	require.NoError(t, err)
	return w
}

// overlaps is the verdict of the authors' simulator. Ranks take turns, and a round counts
// once a rank enters a sync both waiting for a rank in a sync and waited for by one.
func overlaps(w *Workload, round Round) bool {
	s := w.begin(synchronising, round)
	inSync := func(rank int) bool { return !s.finished(rank) && s.blocked(rank) }
	for moved := true; moved; {
		moved = false
		for rank := range round {
			if s.finished(rank) || s.blocked(rank) {
				continue
			}
			s.start(rank)
			if moved = true; !inSync(rank) {
				continue
			}
			g := s.waits()
			waits := slices.ContainsFunc(g[rank], func(w Wait) bool { return inSync(w.Peer) })
			awaited := slices.ContainsFunc(slices.Concat(g...), func(w Wait) bool { return w.Peer == rank && inSync(w.Rank) })
			if waits && awaited {
				return true
			}
		}
	}
	return false
}

// It shows why the sync model's shares are below the paper's: a chain passes for a cycle.
func TestOverlapCountsRoundsThatFinish(t *testing.T) {
	type setting struct {
		few, many int
		chance    Chance
	}
	rounds, settings := 30, []setting{{20, 60, Chance{1, 0, 4e-3}}}
	if *overlapRounds > 0 {
		rounds, settings = *overlapRounds, []setting{
			{400, 1200, Chance{1, 4e-5, 4e-5}}, {400, 1200, Chance{1, 4e-5, 8e-5}}, {800, 2400, Chance{1, 4e-5, 4e-5}},
			{400, 1200, Chance{1, 0, 8e-5}},
		}
	}
	for _, s := range settings {
		w, flagged, deadlocked := freeGrouping(t, s.few, s.many), 0, 0
		for number := 1; number <= rounds; number++ {
			round := draw(w, s.chance, number)
			overlap := overlaps(w, round)
			if overlap {
				flagged++
			}
			if w.Deadlock(synchronising, round) != nil {
				deadlocked++
				assert.True(t, overlap, "round %d has a cycle", number)
			}
		}
		t.Logf("%+v: of %d rounds, %d overlap and %d deadlock", s, rounds, flagged, deadlocked)
		assert.Greater(t, flagged, deadlocked)
	}
}
