package drive

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"dfccl/gocore/simulate"
)

func workload(t *testing.T, collectives int, members ...[]int) *simulate.Workload {
	var groups []simulate.Group
	for _, ranks := range members {
		groups = append(groups, simulate.Group{Name: "a group", Ranks: ranks, Collectives: collectives})
	}
	w, err := simulate.NewWorkload(groups)
	require.NoError(t, err)
	return w
}

func cluster(t *testing.T, w *simulate.Workload, waits Waits) *Cluster {
	c := New(w, waits)
	t.Cleanup(c.Close)
	return c
}

func draw(w *simulate.Workload, c simulate.Chance, number int) simulate.Round {
	round := make(simulate.Round, w.Ranks())
	for rank := range round {
		round[rank] = w.Program(c, number, rank, nil)
	}
	return round
}

func schedule() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// A program's own waits hold it back just as a model would, so the verdicts must agree.
func TestOnlyWaitsDeadlock(t *testing.T) {
	const rounds = 120
	w := workload(t, 5, []int{0, 1}, []int{2, 1}, []int{0, 1, 2, 3}, []int{3}, []int{5, 6})
	for waits, model := range map[Waits]simulate.Model{AtEnd: {}, AtSyncs: {Syncs: true}, AtEach: {Resident: 1}} {
		c, random, deadlocks := cluster(t, w, waits), schedule(), 0
		for number := range rounds {
			round := draw(w, simulate.Chance{Disorder: 0.3 * random.Float64(), Sync: 0.5}, number)
			deadlocked, err := c.Run(t.Context(), round, random)
			require.NoError(t, err)
			require.Equal(t, w.Deadlock(model, round) != nil, deadlocked, "%+v in round %d", model, number)
			if deadlocked {
				deadlocks++
			}
		}
		if waits == AtEnd {
			assert.EqualValues(t, rounds*w.Submissions(), c.Checked)
			assert.Positive(t, c.StalledSyncs)
		} else {
			assert.True(t, deadlocks > 0 && deadlocks < rounds, "%+v has %d deadlocks: too one-sided", model, deadlocks)
			assert.Zero(t, c.StalledSyncs)
		}
	}
}

// These go past the credits, the lead and the fewest keys.
func TestFarReachingDisorderFinishes(t *testing.T) {
	w := workload(t, 150, []int{0, 1, 2}, []int{1, 2})
	opposite := draw(w, simulate.Chance{Sync: 1}, 0)
	slices.Reverse(opposite[1])
	for _, round := range []simulate.Round{opposite, draw(w, simulate.Chance{Disorder: 0.9, Sync: 0.5}, 0)} {
		c := cluster(t, w, AtEnd)
		deadlocked, err := c.Run(t.Context(), round, schedule())
		require.NoError(t, err)
		assert.False(t, deadlocked)
		assert.EqualValues(t, w.Submissions(), c.Checked)
		assert.Greater(t, c.Stalled, int64(150))
	}
}

func TestWrongSumIsAnError(t *testing.T) {
	w := workload(t, 1, []int{0, 1})
	// The ranks' only collectives share a key, and so match, but they are not the same one.
	round := simulate.Round{{{Index: 0}}, {{Index: 2 * lead}}}
	_, err := cluster(t, w, AtEnd).Run(t.Context(), round, schedule())
	assert.ErrorContains(t, err, "of a group: the sum is")
}

func TestTooMuchMemoryIsRefused(t *testing.T) {
	ranks := schedule().Perm(simulate.MaxGroupSize)
	w := workload(t, 2000, slices.Repeat([][]int{ranks}, 5)...)
	round := make(simulate.Round, w.Ranks())
	round[0] = w.Program(simulate.Chance{Disorder: 1}, 0, 0, nil)
	_, err := cluster(t, w, AtEnd).Run(t.Context(), round, schedule())
	assert.ErrorContains(t, err, "GiB")
}

func TestCancellingStopsARound(t *testing.T) {
	w, cause := workload(t, 1, []int{0, 1}), errors.New("enough")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	_, err := cluster(t, w, AtEnd).Run(ctx, draw(w, simulate.Chance{}, 0), schedule())
	assert.ErrorIs(t, err, cause)
}
