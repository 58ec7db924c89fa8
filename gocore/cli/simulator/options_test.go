package simulator

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"dfccl/gocore/simulate"
)

// parse takes the names of flags, each followed by its value.
func parse(pairs ...string) (*Simulation, error) {
	o := Options{Disorder: "0", Sync: "0", Resident: "2", Models: "all", Wait: "end"}
	optional := map[string]**string{"grid": &o.Grid, "groups": &o.Groups, "collectives": &o.Collectives, "rounds": &o.Rounds}
	plain := map[string]*string{"disorder": &o.Disorder, "sync": &o.Sync, "resident": &o.Resident, "models": &o.Models, "wait": &o.Wait}
	for i := 0; i < len(pairs); i += 2 {
		if flag := optional[pairs[i]]; flag != nil {
			*flag = &pairs[i+1]
		} else {
			*plain[pairs[i]] = pairs[i+1]
		}
	}
	return o.Parse()
}

func TestSpellings(t *testing.T) {
	for _, text := range []string{"2x3x4", "2X3X4", "2×3×4", " 2 x 3 × 4 ", "2*3*4", "2,3,4", "2 3 4"} {
		grid, err := parseGrid(text)
		assert.NoError(t, err)
		assert.Equal(t, simulate.Grid{Tensor: 2, Data: 3, Pipeline: 4}, grid, text)
	}
	for _, text := range []string{"4e-5", "4E-5", "0.00004", ".00004", "0.004%", " 0.004 % ", "4e-3%"} {
		probability, err := parseProbability(text)
		assert.NoError(t, err)
		assert.Equal(t, 4e-5, probability, text)
	}
	for _, text := range []string{"0,1;2,1;0-2,5", " 0, 1 ; 2 1; 0 - 2, 5; "} {
		s, err := parse("groups", text, "collectives", "3, 1e2, 1_000", "models", "DFCCL, sync")
		require.NoError(t, err)
		assert.Equal(t, []simulate.Group{
			{Name: "group 0", Ranks: []int{0, 1}, Collectives: 3},
			{Name: "group 1", Ranks: []int{2, 1}, Collectives: 100},
			{Name: "group 2", Ranks: []int{0, 1, 2, 5}, Collectives: 1000},
		}, s.workload.Groups)
		assert.Equal(t, []string{synchronisation, dfccl}, s.models)
	}
}

func TestRefusalsNameTheFlagAndTheCause(t *testing.T) {
	for _, c := range [][3]string{
		{"grid", "4x4", "three degrees"},
		{"grid", "4xx4", "a number is missing"},
		{"grid", "4x0x4", "0 is not from 1 to 1024"},
		{"grid", "4x2.5x4", "not a whole number"},
		{"grid", "8x6x64", "3072 ranks, and the limit is 1024"},
		{"grid", "8x128x1", "data group 0 has 128 ranks, and a communicator has at most 64"},
		{"grid", "1x1x4", "no collectives"},
		{"groups", "", "a number is missing"},
		{"groups", "0,1;;2,3", "in group 1, a number is missing"},
		{"groups", "0,a", `"a" is not a whole number`},
		{"groups", "-1,2", "neither a rank nor a range"},
		{"groups", "3-1", "runs backwards"},
		{"groups", "0-2,1", "rank 1 twice"},
		{"groups", "0,1024", "not from 0 to 1023"},
		{"groups", "0-64", "at most 64"},
		{"groups", strings.Repeat("0,1;", 1025), "1025 groups"},
		{"groups", strings.Repeat("0-63;", 65), "add up to 4160"},
		{"groups", strings.Repeat("0,1;", 51), "rank 0 has 20400 collectives"},
		{"collectives", "10001", "not from 1 to 10000"},
		{"collectives", "1,2,3", "3 counts"},
		{"rounds", "0", "not from 1 to 1000000"},
		{"rounds", "1e999", "out of range"},
		{"disorder", "1.5", "from 0 to 1"},
		{"disorder", "NaN", "from 0 to 1"},
		{"sync", "101%", "from 0 to 1"},
		{"sync", "-1e-9", "from 0 to 1"},
		{"resident", "0", "not from 1"},
		{"models", "nccl", "none of single-queue"},
		{"wait", "never", "end, sync or each"},
	} {
		_, err := parse(c[0], c[1])
		assert.ErrorContains(t, err, "--"+c[0]+" is ")
		assert.ErrorContains(t, err, c[2])
	}
}
