package simulate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var singleQueue, twoResident, synchronising = Model{Resident: 1}, Model{Resident: 2}, Model{Syncs: true}

// script takes a program for each rank. A letter is the one collective of a group of the
// ranks that name it, and | is a device sync.
func script(t *testing.T, programs ...string) (*Workload, Round) {
	var groups []Group
	round := make(Round, len(programs))
	for letter := 'A'; strings.ContainsRune(strings.Join(programs, ""), letter); letter++ {
		groups = append(groups, Group{Name: string(letter), Collectives: 1})
	}
	for rank, program := range programs {
		for _, letter := range program {
			if letter == '|' {
				round[rank][len(round[rank])-1].Sync = true
				continue
			}
			groups[letter-'A'].Ranks = append(groups[letter-'A'].Ranks, rank)
			round[rank] = append(round[rank], Event{Group: uint16(letter - 'A')})
		}
	}
	w, err := NewWorkload(groups)
	require.NoError(t, err)
	return w, round
}

func TestKindsOfDeadlock(t *testing.T) {
	for name, c := range map[string]struct {
		programs string
		want     [3]string // Under each model: rank, collective and peer of each wait.
	}{
		"one order":                 {"A|B|C A|B|C", [3]string{}},
		"a swap":                    {"AB BA", [3]string{"0A1 1B0"}},
		"full GPUs":                 {"ABCD CDAB", [3]string{"0A1 1C0", "0A1 1C0"}},
		"one place left":            {"ABC CBA", [3]string{"0A1 1C0"}},
		"a sync on each rank":       {"A|B B|A", [3]string{"0A1 1B0", "", "0A1 1B0"}},
		"a sync on one rank":        {"A|B BA", [3]string{"0A1 1B0"}},
		"syncs after the swap":      {"AB|C BA|C", [3]string{"0A1 1B0"}},
		"a ring of groups":          {"A|C B|A C|B", [3]string{"0A1 1B2 2C0", "", "0A1 1B2 2C0"}},
		"a chain, with no way back": {"A| B|A C|B C", [3]string{}},
		"a rank behind a cycle":     {"C|D A|BCD B|A", [3]string{"1A2 2B1", "", "1A2 2B1"}},
	} {
		w, round := script(t, strings.Fields(c.programs)...)
		for i, model := range []Model{singleQueue, twoResident, synchronising} {
			var waits []string
			for _, wait := range w.Deadlock(model, round) {
				waits = append(waits, fmt.Sprint(wait.Rank, w.Groups[wait.Group].Name, wait.Peer))
			}
			assert.Equal(t, c.want[i], strings.Join(waits, " "), "%s, under %+v", name, model)
		}
	}
}

// brute runs a round on a random schedule. It keeps no counts and builds no graph.
type brute struct {
	groups []Group
	model  Model
	begun  Round
}

func (b *brute) hasBegun(rank, group, index int) bool {
	return slices.ContainsFunc(b.begun[rank], func(e Event) bool { return int(e.Group) == group && int(e.Index) == index })
}

func (b *brute) mayGoOn(rank int) bool {
	open := 0
	for _, e := range b.begun[rank] {
		absent := func(peer int) bool { return !b.hasBegun(peer, int(e.Group), int(e.Index)) }
		if slices.ContainsFunc(b.groups[e.Group].Ranks, absent) {
			open++
		}
		if b.model.Syncs && e.Sync && open > 0 {
			return false
		}
	}
	return b.model.Resident == 0 || open < b.model.Resident
}

func (b *brute) getsStuck(round Round, random *rand.Rand) bool {
	b.begun = make(Round, len(round))
	for {
		order, unfinished := random.Perm(len(round)), func(rank int) bool { return len(b.begun[rank]) < len(round[rank]) }
		at := slices.IndexFunc(order, func(rank int) bool { return unfinished(rank) && b.mayGoOn(rank) })
		if at < 0 {
			return slices.ContainsFunc(order, unfinished)
		}
		rank := order[at]
		b.begun[rank] = round[rank][:len(b.begun[rank])+1]
	}
}

func draw(w *Workload, c Chance, number int) Round {
	round := make(Round, w.Ranks())
	for rank := range round {
		round[rank] = w.Program(c, number, rank, nil)
	}
	return round
}

func TestCyclesAgreeWithBruteForce(t *testing.T) {
	const cases = 1000
	models := []Model{singleQueue, twoResident, {Resident: 3}, synchronising, {Resident: 2, Syncs: true}}
	random, deadlocks := rand.New(rand.NewPCG(1, 2)), make([]int, len(models))
	for number := range cases {
		groups, ranks := make([]Group, 1+random.IntN(4)), 2+random.IntN(5)
		for i := range groups {
			groups[i] = Group{Ranks: random.Perm(ranks)[:1+random.IntN(ranks)], Collectives: 1 + random.IntN(4)}
		}
		w, err := NewWorkload(groups)
		require.NoError(t, err)
		round := draw(w, Chance{Disorder: 0.9 * random.Float64(), Sync: random.Float64()}, number)
		for i, model := range models {
			b, cycle := brute{groups: groups, model: model}, w.Deadlock(model, round)
			require.Equal(t, b.getsStuck(round, random), cycle != nil, "%+v on %v in %v", model, round, groups)
			for at, wait := range cycle {
				require.Equal(t, cycle[(at+1)%len(cycle)].Rank, wait.Peer)
				require.Contains(t, groups[wait.Group].Ranks, wait.Peer)
				require.True(t, b.hasBegun(wait.Rank, wait.Group, wait.Collective) && !b.mayGoOn(wait.Rank))
				require.False(t, b.hasBegun(wait.Peer, wait.Group, wait.Collective))
			}
			deadlocks[i] += min(len(cycle), 1)
		}
	}
	for i, count := range deadlocks {
		assert.True(t, count > cases/20 && count < cases*19/20, "%+v has %d deadlocks: too one-sided", models[i], count)
	}
}
