package verify

import (
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"

	"dfccl/gocore/plan"
)

type group []*plan.Library

func newGroup(size int) (g group) {
	for rank := range size {
		g = append(g, plan.NewLibrary(rank, size))
	}
	return g
}

// machine gives every staged pass chunks of one row, and no eager pass.
func machine(lanes int) plan.Machine {
	room := plan.Room{Stage: 1 << 30}
	return plan.Machine{Collective: room, Pair: room, Lanes: lanes, Sweep: plan.Row, Direct: true}
}

func pushing() plan.Machine {
	m := machine(1)
	m.Pushes, m.Packets = true, true
	return m
}

func withInboxes(m plan.Machine) plan.Machine {
	m.Collective.Inbox, m.Pair.Inbox = 1<<30, 1<<30
	return m
}

func (g group) plan(t *testing.T, m plan.Machine, op Operation) Operation {
	t.Helper()
	op.Packets, op.Plans = m.Packets, make([]plan.Plan, len(g))
	if op.Kind.Paired() {
		op.Plans = make([]plan.Plan, 2)
	}
	for seat := range op.Plans {
		r := plan.Request{Kind: op.Kind, Root: op.Root, Bytes: op.Bytes}
		if op.Kind.Paired() {
			r.Kind = []plan.Kind{plan.Send, plan.Recv}[seat]
		}
		var in, out uint64
		for peer := range op.Counts {
			r.Extents = slices.Insert(r.Extents, peer, plan.Extent{Offset: in, Bytes: op.Counts[seat][peer]})
			r.Extents = append(r.Extents, plan.Extent{Offset: out, Bytes: op.Counts[peer][seat]})
			in, out = in+op.Counts[seat][peer], out+op.Counts[peer][seat]
		}
		if !g[seat%len(g)].Plan(&m, r, &op.Plans[seat]) {
			t.Fatalf("seat %d has no plan for %+v", seat, r)
		}
	}
	return op
}

// inRounds returns an operation whose longest staged pass has that many rounds in one
// lane, and a short last chunk. In an uneven one, seats have from 1 up to that many.
func inRounds(kind plan.Kind, size, root, rounds int) Operation {
	pieces := 1
	switch kind {
	case plan.AllReduce:
		pieces = size
	case plan.Broadcast, plan.ReduceTo:
		pieces = max(1, size-1)
	}
	op := Operation{Kind: kind, Root: root, Bytes: uint64(pieces*rounds*plan.Row - 3)}
	if kind != plan.AllToAllV {
		return op
	}
	random := rand.New(rand.NewPCG(uint64(size), uint64(rounds)))
	for from := range size {
		op.Counts = append(op.Counts, make([]uint64, size))
		for to := range size {
			if most := min(from%rounds, to%rounds) + 1; random.IntN(3) > 0 {
				op.Counts[from][to] = random.Uint64N(uint64(most*plan.Row) + 1)
			}
		}
	}
	op.Counts[size-1][size/2], op.Bytes = op.Bytes, 0
	return op
}

func mustHold(t *testing.T, op Operation) {
	t.Helper()
	if err := Check(op); err != nil {
		t.Fatalf("%s of %d bytes on %d seats, root %d, packets %t: %v",
			op.Kind, op.Bytes, len(op.Plans), op.Root, op.Packets, err)
	}
}

// eachCase visits every size and kind, with every root of a small size and three of a
// large one. The race detector makes this pure code ten times slower and has nothing
// to find in it, so there only some large sizes run, each with one round count.
func eachCase(visit func(g group, kind plan.Kind, root int, sampled bool)) {
	info, _ := debug.ReadBuildInfo()
	racing := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	for size := 1; size <= plan.MaxSeats; size++ {
		sampled := racing && size > 9
		if sampled && size%8 != 1 && size < plan.MaxSeats-1 {
			continue
		}
		g := newGroup(size)
		for kind := range plan.Recv {
			for root := range size {
				if root == 0 || kind.Rooted() && (size <= 9 || root == size/2 || root == size-1) {
					visit(g, kind, root, sampled)
				}
			}
		}
	}
}

func TestLibrary(t *testing.T) {
	eachCase(func(g group, kind plan.Kind, root int, sampled bool) {
		for rounds := 1; rounds <= 5; rounds++ {
			if sampled && rounds != 1+(len(g)+int(kind)+root)%5 {
				continue
			}
			op := g.plan(t, machine(1), inRounds(kind, len(g), root, rounds))
			most := slices.MaxFunc(op.Plans, func(a, b plan.Plan) int { return int(a.Staged.Rounds) - int(b.Staged.Rounds) })
			if kind != plan.Barrier && int(most.Staged.Rounds) != rounds {
				t.Fatalf("%s on %d seats has %d rounds, and was meant to have %d", kind, len(g), most.Staged.Rounds, rounds)
			}
			mustHold(t, op)
			if len(g) <= plan.MaxDirectSeats {
				mustHold(t, g.plan(t, pushing(), inRounds(kind, len(g), root, 8*rounds)))
			}
		}
		for _, m := range eagerMachines(kind) {
			op := g.plan(t, m, inRounds(kind, len(g), root, 1))
			if err := checkPass(&op, Eager); err != nil {
				t.Fatalf("%s on %d seats, root %d, packets %t: %v", kind, len(g), root, m.Packets, err)
			}
		}
	})
}

func eagerMachines(kind plan.Kind) []plan.Machine {
	plain := withInboxes(machine(1))
	packets, twoHops := plain, plain
	packets.Packets = true
	twoHops.Packets, twoHops.Costs = true, plan.Costs{Lane: 100, EagerLane: 1}
	if kind == plan.AllReduce {
		return []plan.Machine{plain, packets, twoHops}
	}
	return []plan.Machine{plain, packets}
}

func TestAllReduceAmongCaches(t *testing.T) {
	m := machine(1)
	m.Caches = true
	eachCase(func(g group, kind plan.Kind, _ int, sampled bool) {
		for rounds := 1; rounds <= 5 && kind == plan.AllReduce; rounds++ {
			if sampled && rounds != 1+len(g)%5 {
				continue
			}
			for _, m.Costs = range []plan.Costs{{Lane: 1}, {Hop: 1}} { // It decides between the direct programs.
				mustHold(t, g.plan(t, m, inRounds(kind, len(g), 0, rounds)))
			}
		}
	})
}

// Odd sizes leave slices short or empty, and put the seats of an uneven all-to-all on
// both sides of the planner's thresholds.
func TestAwkwardSizes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	size := func() uint64 { return random.Uint64N(1 << random.IntN(17)) }
	for seats := 1; seats <= 7; seats++ {
		g := newGroup(seats)
		for range 300 {
			m := withInboxes(machine(1))
			m.Costs, m.Sweep = plan.Costs{Hop: 4000, Lane: 1, EagerLane: 3}, 16<<10
			if random.IntN(2) == 0 {
				m.Pushes = true
				m.Packets, m.Lanes = true, 1+random.IntN(5)
			} else {
				m.Caches = random.IntN(2) == 0
			}
			op := Operation{Kind: plan.Kind(random.IntN(int(plan.Recv))), Bytes: size()}
			if op.Kind.Rooted() {
				op.Root = random.IntN(seats)
			}
			for op.Kind == plan.AllToAllV && len(op.Counts) < seats {
				row := make([]uint64, seats)
				for i := range row {
					row[i] = min(size(), op.Bytes)
				}
				op.Counts = append(op.Counts, row)
			}
			mustHold(t, g.plan(t, m, op))
		}
	}
}

func TestMalformedOperation(t *testing.T) {
	for want, op := range map[string]Operation{
		"all_reduce cannot have 0 seats":   {},
		"send cannot have 3 seats":         {Kind: plan.Send, Plans: make([]plan.Plan, 3)},
		"root 2 is not one of 2 seats":     {Kind: plan.Gather, Root: 2, Plans: make([]plan.Plan, 2)},
		"all_to_all_v needs 1 by 1 counts": {Kind: plan.AllToAllV, Plans: make([]plan.Plan, 1)},
		"there is no operation of kind 99": {Kind: 99},
	} {
		if err := Check(op); err == nil || err.Error() != want {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
