package comm

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"dfccl/gocore/fabric/fabrictest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of TestRandomPrograms")
	effort    = flag.Int("effort", 1, "multiplies the number of seeds in TestRandomPrograms")
)

func TestRandomPrograms(t *testing.T) {
	for _, c := range []struct{ ranks, seeds, operations, largest int }{
		{1, 4, 40, 1 << 20}, {2, 10, 60, 2 << 20}, {3, 10, 60, 2 << 20}, {8, 4, 60, 4 << 20}, {64, 1, 40, 16 << 20},
	} {
		t.Run(fmt.Sprint(c.ranks, " ranks"), func(t *testing.T) { runPrograms(t, open(t, c.ranks), c.seeds, c.operations, c.largest) })
	}
}

func TestRandomProgramsAcrossHosts(t *testing.T) {
	for _, hosts := range []string{"ab", "aabb", "aaab", "abcab", "abcdefa"} {
		t.Run(hosts, func(t *testing.T) { runPrograms(t, open(t, len(hosts), onHosts(hosts)), 4, 60, 6<<20) })
	}
	t.Run("more ranks than a host can have", func(t *testing.T) {
		if *effort == 1 {
			t.Skip("needs -effort 2, and is too slow for the race detector")
		}
		runPrograms(t, open(t, 66, onHosts(strings.Repeat("abcdef", 11))), 1, 12, 8<<20)
	})
	t.Run("through a plugin", func(t *testing.T) {
		plugin, err := fabrictest.Build(t.TempDir(), fabrictest.Options{})
		if succeeds(t, err) {
			world := open(t, 3, onHosts("aab", "NCCL_NET_PLUGIN="+string(plugin)))
			runPrograms(t, world, 2, 60, 4<<20)
			if sent := plugin.ByDevice("sent", 2); sent[0]+sent[1] < 1<<20 {
				t.Errorf("the plugin carried only %v bytes", sent)
			}
		}
	})
}

// runPrograms runs one after another on the same communicators, whose state carries over.
func runPrograms(t *testing.T, world []*Comm, seeds, operations, largest int) {
	groups := overlappingGroups(t, world)
	for i := range uint64(seeds * *effort) {
		seed := *firstSeed + i
		parts := newGenerator(seed<<8|uint64(len(world)), largest).program(groups, operations)
		together(t, len(world), func(rank int) {
			a := actor{t: t, seed: seed, Rand: rand.New(rand.NewPCG(seed, uint64(rank)+1))}
			a.perform(parts[rank])
		})
	}
}

// overlappingGroups returns the world, its even and its odd ranks, and all but rank 0 in reverse.
func overlappingGroups(t *testing.T, world []*Comm) []group {
	var groups []group
	for i, wish := range []func(rank int32) (color, order int32){
		func(int32) (_, _ int32) { return 0, 0 },
		func(rank int32) (_, _ int32) { return rank % 2, 0 },
		func(rank int32) (_, _ int32) { return min(rank-1, 0), -rank },
	} {
		children := world
		if i > 0 {
			children = make([]*Comm, len(world))
			t.Cleanup(func() { closeAll(children) })
			together(t, len(world), func(rank int) {
				var err error
				children[rank], err = world[rank].Split(wish(int32(rank)))
				succeeds(t, err)
			})
		}
		for color := range int32(2) {
			var g group
			for rank := range world {
				if c, _ := wish(int32(rank)); c == color {
					g.world = append(g.world, rank)
				}
			}
			if _, order := wish(1); order < 0 {
				slices.Reverse(g.world)
			}
			for place, rank := range g.world {
				if info := children[rank].Info(); info.Rank != place || info.Size != len(g.world) {
					t.Fatalf("rank %d became %d of %d, want %d of %d", rank, info.Rank, info.Size, place, len(g.world))
				}
				g.comms = append(g.comms, children[rank])
			}
			if g.comms != nil {
				groups = append(groups, g)
			}
		}
	}
	return groups
}

// An actor is one rank's thread.
type actor struct {
	*rand.Rand
	t         *testing.T
	seed      uint64
	pending   []submitted
	callbacks sync.WaitGroup
}

type submitted struct {
	*part
	work *Work
}

// shuffle returns the parts in an order that keeps each chain's: anything from nearly
// sorted, which allows many waits, to quite random.
func (a *actor) shuffle(parts []*part) []*part {
	chains := map[string][]*part{}
	for _, p := range parts {
		chains[p.chain] = append(chains[p.chain], p)
	}
	order, reach := slices.Clone(parts), []int{1, 3, 8, len(parts) + 1}[a.IntN(4)]
	for i := range order {
		j := i + a.IntN(min(reach, len(order)-i))
		order[i], order[j] = order[j], order[i]
	}
	for i, p := range order {
		order[i], chains[p.chain] = chains[p.chain][0], chains[p.chain][1:]
	}
	return order
}

func (a *actor) perform(parts []*part) {
	defer a.callbacks.Wait()
	for left := a.shuffle(parts); len(left) > 0; {
		batch := left[:min(len(left), 1+a.IntN(2)*a.IntN(5))]
		left = left[len(batch):]
		mayWait := func(p *part) bool {
			return !slices.ContainsFunc(left, func(q *part) bool { return q.place <= p.place })
		}
		ops := make([]Op, len(batch))
		for i, p := range batch {
			ops[i] = newOp(p.comm, p.call, !mayWait(p) || a.IntN(2) == 0)
		}
		if err := Run(ops); err != nil {
			a.t.Errorf("seed %d: the batch of %v: %v", a.seed, batch, err)
			return
		}
		for i, p := range batch {
			if ops[i].Async {
				a.pending = append(a.pending, submitted{p, ops[i].Work})
			} else {
				a.check(p, nil)
			}
		}
		a.pending = slices.DeleteFunc(a.pending, func(s submitted) bool {
			return (len(left) == 0 || a.IntN(4) == 0) && a.attend(s, mayWait(s.part))
		})
		if a.IntN(20) == 0 {
			time.Sleep(time.Millisecond) // Long enough for the peers to fall asleep.
		}
	}
}

// attend reports whether it has seen to the checking of an operation.
func (a *actor) attend(s submitted, mayWait bool) bool {
	switch way := a.IntN(5); {
	case way == 0:
		a.callbacks.Add(1)
		s.work.Notify(func(err error) {
			defer a.callbacks.Done()
			a.check(s.part, err)
		})
	case way == 1: // A second thread of this rank waits.
		a.callbacks.Go(func() { a.check(s.part, wait(s.work)) })
	case way == 2 || !mayWait:
		ended, err := s.work.Test()
		for ; !ended && mayWait; ended, err = s.work.Test() {
			time.Sleep(50 * time.Microsecond)
		}
		if !ended {
			return false
		}
		a.check(s.part, err)
	default:
		a.check(s.part, wait(s.work))
	}
	return true
}

// check also scribbles on the buffers, which are the program's again.
func (a *actor) check(p *part, err error) {
	if err != nil {
		a.t.Errorf("seed %d: %s: %v", a.seed, p, err)
	} else if !bytes.Equal(p.memory, p.want) {
		at := 0
		for p.memory[at] == p.want[at] {
			at++
		}
		a.t.Errorf("seed %d: %s: byte %d is wrong; the input is at %d and the output at %d", a.seed, p, at, p.input, p.output)
	}
	clear(p.memory)
}
