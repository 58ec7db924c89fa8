package simulate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func gridWorkload(t *testing.T, g Grid, tensor, data int) *Workload {
	groups, err := g.Groups(tensor, data)
	require.NoError(t, err)
	w, err := NewWorkload(groups)
	require.NoError(t, err)
	return w
}

func TestGrid(t *testing.T) {
	w := gridWorkload(t, Grid{2, 3, 2}, 1, 3)
	require.Len(t, w.Groups, 10)
	assert.Equal(t, Group{"tensor group 4", []int{8, 9}, 1}, w.Groups[6])
	assert.Equal(t, Group{"data group 3", []int{7, 9, 11}, 3}, w.Groups[9])
	assert.Equal(t, []Event{{6, 0, false}, {9, 0, false}, {9, 1, false}, {9, 2, false}}, w.Program(Chance{}, 0, 9, nil))
	assert.Len(t, gridWorkload(t, Grid{1, 8, 1}, 1, 1).Groups, 1)
}

func TestWithoutDisorderNothingDeadlocks(t *testing.T) {
	w := gridWorkload(t, Grid{3, 4, 2}, 7, 20)
	for _, model := range []Model{singleQueue, twoResident, synchronising} {
		assert.Nil(t, w.Deadlock(model, draw(w, Chance{Sync: 0.5}, 0)))
	}
}

func TestProgramsFollowTheProbabilities(t *testing.T) {
	const rounds, disorder, sync = 20_000, 0.3, 0.1
	w := gridWorkload(t, Grid{2, 1, 1}, 3, 1)
	var first [3]float64
	syncs := 0.0
	for round := range rounds {
		program := w.Program(Chance{Disorder: disorder, Sync: sync}, round, 0, nil)
		require.Equal(t, 0b111, 1<<program[0].Index|1<<program[1].Index|1<<program[2].Index)
		first[program[0].Index] += 1.0 / rounds
		if program[1].Sync {
			syncs += 1.0 / rounds
		}
	}
	assert.InDeltaSlice(t, []float64{1 - disorder, disorder * (1 - disorder), disorder * disorder}, first[:], 0.01)
	assert.InDelta(t, sync, syncs, 0.01)
	assert.Equal(t, []Event{{0, 2, true}, {0, 1, true}, {0, 0, true}}, w.Program(Chance{Disorder: 1, Sync: 1}, 0, 0, nil))
}

func TestSeedRoundAndRankFixAProgram(t *testing.T) {
	w := gridWorkload(t, Grid{2, 1, 1}, 50, 1)
	program := func(seed uint64, round, rank int) []Event { return w.Program(Chance{seed, 0.5, 0.5}, round, rank, nil) }
	assert.Equal(t, program(1, 1, 1), program(1, 1, 1))
	for _, other := range [][]Event{program(0, 1, 1), program(1, 0, 1), program(1, 1, 0)} {
		assert.NotEqual(t, program(1, 1, 1), other)
	}
}
