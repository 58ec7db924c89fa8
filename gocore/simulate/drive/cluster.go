package drive

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"dfccl/gocore/simulate"
)

// Waits is where the programs wait for their all-reduces.
type Waits int

const (
	// AtEnd waits once all are submitted. A device sync is then no wait: it returns when
	// nothing on its rank can move, as the daemon leaves a GPU.
	AtEnd Waits = iota
	// AtSyncs also waits for all pending all-reduces before each device sync.
	AtSyncs
	// AtEach makes every call a blocking one.
	AtEach
)

// Totals are over all ranks and rounds.
type Totals struct {
	Checked int64 `json:"results_checked"`
	// Stalled counts the submissions that were still pending when the schedulers next came to rest.
	Stalled int64 `json:"stalled"`
	// StalledSyncs counts the device syncs that returned with an all-reduce stalled.
	StalledSyncs int64 `json:"syncs_past_a_stall"`
}

// Cluster is a workload's communicators. It keeps them from round to round, as a job would.
type Cluster struct {
	Totals

	workload  *simulate.Workload
	waits     Waits
	libraries libraries
	parts     [][]int
	groups    []*group // Empty after a round that did not finish.
}

type group struct {
	*communicator
	pending []int // By seat.
	weight  int64 // The sum of its ranks'.
	stirred bool  // A seat has submitted since the group last came to rest.
}

// New maps nothing until the first round. The caller must Close the cluster.
func New(w *simulate.Workload, waits Waits) *Cluster {
	return &Cluster{workload: w, waits: waits, libraries: libraries{}, parts: connected(w)}
}

// Close leaves the cluster ready to start afresh.
func (c *Cluster) Close() {
	for _, g := range c.groups {
		g.close()
	}
	c.groups = nil
}

func (c *Cluster) open() error {
	for _, g := range c.workload.Groups[len(c.groups):] {
		communicator, err := openCommunicator(len(g.Ranks), c.libraries)
		if err != nil {
			return fmt.Errorf("opening %s: %w", g.Name, err)
		}
		opened := &group{communicator: communicator, pending: make([]int, len(g.Ranks))}
		for _, rank := range g.Ranks {
			opened.weight += weight(rank)
		}
		c.groups = append(c.groups, opened)
	}
	return nil
}

// Run plays a round on a schedule drawn from random. An all-reduce that fails, or has a
// wrong result, is an error.
func (c *Cluster) Run(ctx context.Context, round simulate.Round, random *rand.Rand) (deadlocked bool, err error) {
	defer func() {
		if deadlocked || err != nil {
			c.Close()
		}
	}()
	p := play{Cluster: c, salt: random.Uint64()}
	if p.keys, err = chooseKeys(c.workload, round); err != nil {
		return false, err
	}
	if err := c.open(); err != nil {
		return false, err
	}
	for _, part := range c.parts {
		p.ranks = nil
		for _, id := range part {
			p.ranks = append(p.ranks, &rank{id: id, program: round[id]})
		}
		if deadlocked, err = p.run(ctx, random); deadlocked || err != nil {
			break
		}
	}
	return deadlocked, err
}

// connected returns the sets of ranks that groups link. They cannot affect each other,
// and one at a time they fit the processor's caches better.
func connected(w *simulate.Workload) [][]int {
	label := make([]int, w.Ranks())
	for rank := range label {
		label[rank] = rank
	}
	for _, g := range w.Groups {
		for _, member := range g.Ranks {
			from, to := label[member], label[g.Ranks[0]]
			for rank := range label {
				if label[rank] == from {
					label[rank] = to
				}
			}
		}
	}
	parts := make([][]int, len(label))
	for rank, part := range label {
		parts[part] = append(parts[part], rank)
	}
	return slices.DeleteFunc(parts, func(part []int) bool { return part == nil })
}
