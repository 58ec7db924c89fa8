package simulate

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// These bound a round's time and memory.
const (
	MaxRanks  = 1024
	MaxGroups = 1024
	// MaxGroupSize is a communicator's limit.
	MaxGroupSize = 64
	// MaxSeats bounds the sum of the groups' sizes.
	MaxSeats = 4096
	// MaxCollectives is for one group, and lets all of them be in flight in a communicator.
	MaxCollectives = 10_000
	// MaxProgram bounds the collectives of one rank, over all its groups.
	MaxProgram = 20_000
)

// Group is a set of ranks, each of which submits all its collectives once in a round.
type Group struct {
	Name        string `json:"name"`
	Ranks       []int  `json:"ranks"`
	Collectives int    `json:"collectives"`
}

// Event is the submission of collective Index of a group.
type Event struct {
	Group, Index uint16
	Sync         bool // A device sync follows.
}

// Round holds a program for each rank.
type Round [][]Event

// Workload is a grouping that is within the limits.
type Workload struct {
	Groups []Group

	agreed Round
	first  []int // Numbers the collectives of all groups in a row. The last entry is their count.
}

// NewWorkload keeps groups. A rank below the highest that is in none of them is idle.
func NewWorkload(groups []Group) (*Workload, error) {
	if err := checkGroups(groups); err != nil {
		return nil, err
	}
	w := &Workload{Groups: groups, first: []int{0}}
	ranks, longest := 0, 0
	for i, g := range groups {
		ranks, longest = max(ranks, slices.Max(g.Ranks)+1), max(longest, g.Collectives)
		w.first = append(w.first, w.first[i]+g.Collectives)
	}
	// Every program is a part of one order, so only disorder can lead to a deadlock.
	w.agreed = make(Round, ranks)
	for index := range longest {
		for i, g := range groups {
			if index >= g.Collectives {
				continue
			}
			for _, rank := range g.Ranks {
				w.agreed[rank] = append(w.agreed[rank], Event{Group: uint16(i), Index: uint16(index)})
			}
		}
	}
	return w, nil
}

func checkGroups(groups []Group) error {
	if len(groups) == 0 {
		return errors.New("there are no groups")
	}
	if len(groups) > MaxGroups {
		return fmt.Errorf("there are %d groups, and the limit is %d", len(groups), MaxGroups)
	}
	var load [MaxRanks]int
	seats := 0
	for _, g := range groups {
		switch {
		case len(g.Ranks) == 0:
			return fmt.Errorf("%s has no ranks", g.Name)
		case len(g.Ranks) > MaxGroupSize:
			return fmt.Errorf("%s has %d ranks, and a communicator has at most %d", g.Name, len(g.Ranks), MaxGroupSize)
		case g.Collectives < 1 || g.Collectives > MaxCollectives:
			return fmt.Errorf("%s has %d collectives, and must have from 1 to %d", g.Name, g.Collectives, MaxCollectives)
		}
		for seat, rank := range g.Ranks {
			if rank < 0 || rank >= MaxRanks {
				return fmt.Errorf("%s has rank %d, and ranks go from 0 to %d", g.Name, rank, MaxRanks-1)
			}
			if slices.Contains(g.Ranks[:seat], rank) {
				return fmt.Errorf("%s has rank %d twice", g.Name, rank)
			}
			load[rank] += g.Collectives
		}
		seats += len(g.Ranks)
	}
	if seats > MaxSeats {
		return fmt.Errorf("the groups' sizes add up to %d, and the limit is %d", seats, MaxSeats)
	}
	if most := slices.Max(load[:]); most > MaxProgram {
		return fmt.Errorf("rank %d has %d collectives over all its groups, and the limit is %d",
			slices.Index(load[:], most), most, MaxProgram)
	}
	return nil
}

// Ranks counts idle ranks too.
func (w *Workload) Ranks() int { return len(w.agreed) }

// Submissions counts the events of one round.
func (w *Workload) Submissions() (count int) {
	for _, program := range w.agreed {
		count += len(program)
	}
	return count
}

// Chance is what makes rounds differ.
type Chance struct {
	Seed uint64 `json:"seed"`
	// Disorder is the probability that a rank passes over the first collective that it has
	// yet to submit, and then over each next one. The last cannot be passed over.
	Disorder float64 `json:"disorder"`
	// Sync is the probability that a device sync follows a submission.
	Sync float64 `json:"sync"`
}

// Stream returns random numbers that are independent of every other round's and stream's.
// The streams below MaxRanks make the programs.
func (c Chance) Stream(round, stream int) *rand.Rand {
	var key [32]byte
	for i, word := range [...]uint64{c.Seed, uint64(round), uint64(stream)} {
		binary.LittleEndian.PutUint64(key[8*i:], word)
	}
	return rand.New(rand.NewChaCha8(key))
}

// Program returns a rank's part of a round, in the memory of spare if that is enough.
// Each event takes two random numbers, so one probability does not disturb the other's draws.
func (w *Workload) Program(c Chance, round, rank int, spare []Event) []Event {
	program, random := append(spare[:0], w.agreed[rank]...), c.Stream(round, rank)
	for i := range program {
		if u, rest := random.Float64(), program[i:]; u < c.Disorder {
			// At least k are passed over if u < Disorder^k. Abs is for the sign of a division by zero.
			passed := int(min(math.Abs(math.Log(u)/math.Log(c.Disorder)), float64(len(rest)-1)))
			chosen := rest[passed]
			copy(rest[1:], rest[:passed])
			rest[0] = chosen
		}
		program[i].Sync = random.Float64() < c.Sync
	}
	return program
}
