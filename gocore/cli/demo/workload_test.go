package demo

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"dfccl/gocore/rendezvous"
)

func TestEveryRankHasItsOwnOrder(t *testing.T) {
	orders := shuffles(rendezvous.MaxSize)
	for _, order := range orders {
		assert.ElementsMatch(t, []byte(keys), []byte(order))
	}
	slices.Sort(orders)
	assert.Len(t, slices.Compact(orders), rendezvous.MaxSize)
}

func sum(round int, ranks ...int) []float32 {
	sums, values := make([]float32, totalValues()), make([]float32, totalValues())
	for _, rank := range ranks {
		fill(values, rank, round)
		for i, value := range values {
			sums[i] += value
		}
	}
	return sums
}

func TestSumsAreExactWithTheMostRanks(t *testing.T) {
	ranks := make([]int, rendezvous.MaxSize)
	for rank := range ranks {
		ranks[rank] = rank
	}
	checked, err := check(sum(7, ranks...), len(ranks), 7)
	require.NoError(t, err)
	assert.Equal(t, totalValues(), checked)
}

func TestCheckFindsWrongSums(t *testing.T) {
	lastWrong, shifted := sum(1, 0, 1, 2), sum(1, 0, 1, 2)
	lastWrong[len(lastWrong)-1]++
	copy(shifted[1:], shifted)
	for name, sums := range map[string][]float32{
		"stale":           sum(0, 0, 1, 2),
		"a rank left out": sum(1, 1, 2),
		"a rank twice":    sum(1, 0, 1, 1),
		"shifted":         shifted,
		"one at the end":  lastWrong,
	} {
		_, err := check(sums, 3, 1)
		assert.Error(t, err, name)
	}
	_, err := check(lastWrong, 3, 1)
	assert.ErrorContains(t, err, "value 262143 of all-reduce H")
}
