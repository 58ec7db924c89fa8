package verify

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"dfccl/gocore/plan"
)

// mutant returns op with a private copy of one seat's program.
func mutant(op Operation, way Way, seat int) (Operation, *plan.Program) {
	op.Plans = slices.Clone(op.Plans)
	pass := passOf(&op.Plans[seat], way)
	program := *pass.Program
	pass.Program = &program
	return op, &program
}

func wayOf(eager bool) Way {
	if eager {
		return Eager
	}
	return Staged
}

// relabel repairs what a program says twice, so that a mutant fails for what it does.
func relabel(p *plan.Program, seats int) {
	p.OperandCount = plan.MaxOperands
	for _, step := range p.Steps {
		operands := p.OperandsOf(&step)
		for i := range operands {
			if operands[i].Use = step.Lag; step.Action == plan.Copy && i%2 == 1 || step.Action == plan.Reduce && i >= seats {
				operands[i].Use |= plan.UseTarget
			}
		}
	}
}

func drop(p *plan.Program, step int) {
	copy(p.Steps[step:], p.Steps[step+1:])
	p.Length--
	if step < int(p.Early) {
		p.Early--
	}
}

// mutations lists the small changes to one step that must each break a plan.
func mutations(p *plan.Program, index, seats int) map[string]func(*plan.Program) {
	step := &p.Steps[index]
	all := map[string]func(*plan.Program){"dropped": func(p *plan.Program) { drop(p, index) }}
	for peer := range step.Seats() {
		all[fmt.Sprint("without peer ", peer)] = func(p *plan.Program) { p.Steps[index].Peers &^= 1 << peer }
	}
	if step.Count > 0 {
		all["a round short"] = func(p *plan.Program) { p.Steps[index].Extra-- }
	}
	for i, o := range p.OperandsOf(step) {
		at := int(step.First) + i
		all[fmt.Sprint("another label on operand ", i)] = func(p *plan.Program) { p.Operands[at].Use ^= 1 << (i % 2 * 7) }
		all[fmt.Sprint("another index in operand ", i)] = func(p *plan.Program) { p.Operands[at].Index ^= 1 }
		if o.Space >= plan.Stage {
			all[fmt.Sprint("another seat in operand ", i)] = func(p *plan.Program) {
				p.Operands[at].Seat = (o.Seat + 1) % uint8(seats)
			}
		}
	}
	return all
}

func TestEveryMutationIsRejected(t *testing.T) {
	const size = 3
	g, rejected := newGroup(size), 0
	for kind := range plan.Recv {
		if kind == plan.Barrier {
			continue
		}
		root := 0
		if kind.Rooted() {
			root = 1
		}
		for i, m := range append([]plan.Machine{machine(1), machine(1), pushing()}, eagerMachines(kind)...) {
			op := inRounds(kind, size, root, 6)
			if kind == plan.AllToAllV {
				op.Counts = [][]uint64{{2000, 1900, 1800}, {1700, 1600, 2040}, {1750, 1850, 1950}}
			}
			op, way := g.plan(t, m, op), []Way{Staged, Direct, Direct, Eager}[min(i, 3)]
			if way == Direct && kind == plan.AllToAllV {
				continue
			}
			mustHold(t, op)
			for seat := range op.Plans {
				original := passOf(&op.Plans[seat], way).Program
				for step := range int(original.Length) {
					for name, mutate := range mutations(original, step, len(op.Plans)) {
						broken, program := mutant(op, way, seat)
						mutate(program)

						if flaw, ok := errors.AsType[*Flaw](Check(broken)); ok && flaw.Way == way {
							rejected++
						} else {
							t.Errorf("%s, machine %d, seat %d, step %d %s: accepted", kind, i, seat, step, name)
						}
					}
				}
			}
		}
	}
	t.Logf("rejected %d mutants", rejected)
}

func TestFlawsAreNamed(t *testing.T) {
	stage := func(seat, cell uint8) plan.Operand { return plan.Operand{Space: plan.Stage, Seat: seat, Index: cell} }
	input, output := plan.Operand{Space: plan.Input}, plan.Operand{Space: plan.Output}
	add := func(p *plan.Program, step plan.Step, operands ...plan.Operand) {
		step.First, step.Count = 100, uint8(len(operands))
		copy(p.Operands[100:], operands)
		p.Steps[p.Length] = step
		p.Length++
	}
	swap := func(p *plan.Program, a, b int) { p.Steps[a], p.Steps[b] = p.Steps[b], p.Steps[a] }
	const staged, plain, packets, twoHops = 0, 1, 2, 3
	for _, c := range []struct {
		kind          plan.Kind
		machine, seat int
		mutate        func(*plan.Program)
		want          string
	}{
		{plan.AllReduce, staged, 1, func(p *plan.Program) { swap(p, 3, 4) },
			"in a race with the read of seat 1, step 4"},
		{plan.AllReduce, staged, 2, func(p *plan.Program) { o := p.OperandsOf(&p.Steps[2]); o[0], o[1] = o[1], o[0] },
			"staged pass: seat 2, step 2, round 0 reduces bytes 4096 to 4608 of seat 1's input as source 0"},
		{plan.AllReduce, staged, 0, func(p *plan.Program) { p.Steps[0].Lag, p.Steps[0].Extra = 0, 0 },
			"waits forever, in a cycle"},
		{plan.AllReduce, staged, 0, func(p *plan.Program) { p.Tail-- },
			"staged pass: seat 0, round 3 leaves nothing in piece 1 of the output"},
		{plan.AllGather, staged, 1, func(p *plan.Program) { drop(p, 3) },
			"waits forever"},
		{plan.AllGather, staged, 1, func(p *plan.Program) { p.Cells++ },
			"seat 1 disagrees with seat 0 on the lanes or the cells"},
		{plan.AllGather, staged, 0, func(p *plan.Program) { add(p, plan.Step{}, output, input) },
			"seat 0, step 4 writes to the input"},
		{plan.AllGather, staged, 0, func(p *plan.Program) { add(p, plan.Step{}, input, output, input, output) },
			"seat 0, step 4, round 0 writes piece 0 of the output in a race with the write of seat 0, step 4, round 0"},
		{plan.AllGather, staged, 0, func(p *plan.Program) { add(p, plan.Step{Action: plan.Signal, Lag: 1, Peers: 2}) },
			"seat 0, step 4, round 2 takes back its last signal to seat 1"},
		{plan.Gather, staged, 1, func(p *plan.Program) { p.Steps[2].Peers |= 4 },
			"seat 1, step 2, round 0 sends a signal that seat 2 can end without"},
		// The output is scratch, which only hurts when it is also the input.
		{plan.AllToAll, plain, 0, func(p *plan.Program) {
			add(p, plan.Step{}, plan.Operand{Space: plan.Input, Index: 1}, output)
			add(p, plan.Step{})
			p.Steps[3] = p.Steps[1]
		}, "eager pass in place: seat 0, step 2, round 0 leaves"},
		{plan.Send, staged, 0, func(p *plan.Program) { p.Steps[0].Lag, p.Steps[0].Extra = 3, -3 },
			"seat 1, step 1, round 0 reads cell 0 of seat 1's staging in a race with the write of seat 0, step 1, round 2"},
		{plan.Send, staged, 0, func(p *plan.Program) { p.OperandsOf(&p.Steps[1])[1] = stage(0, 0) },
			"seat 0, step 1 uses the staging of a seat that holds none"},
		{plan.Send, staged, 0, func(p *plan.Program) {
			add(p, plan.Step{Action: plan.Wait, Lag: 3, Extra: -3, Peers: 2})
		}, "seat 0, step 3, round 0 may still use the staging or wait when the turn is over"},
		{plan.Send, plain, 0, func(p *plan.Program) { p.Credit = 0 }, "uses an inbox without a credit"},
		{plan.Send, packets, 0, func(p *plan.Program) { p.Early = 0 }, "where a buffered send ends"},
		{plan.Broadcast, plain, 0, func(p *plan.Program) { swap(p, 0, 1) },
			"eager pass: seat 0, step 0 writes something other than an inbox before the match"},
		{plan.AllGather, plain, 1, func(p *plan.Program) { p.Early = 0 },
			"seat 1, step 0 writes an inbox after the header that publishes it"},
		{plan.AllGather, plain, 1, func(p *plan.Program) { add(p, plan.Step{}, input, stage(1, 0)) },
			"uses staging without a turn"},
		{plan.AllGather, packets, 1, func(p *plan.Program) { add(p, plan.Step{}, input, plan.Operand{Space: plan.Inbox}) },
			"seat 1, step 2, round 0 writes cell 0 of the inbox shared with seat 0 a second time"},
		{plan.Gather, packets, 1, func(p *plan.Program) { add(p, plan.Step{}, input, plan.Operand{Space: plan.Inbox, Seat: 2}) },
			"seat 1, step 1, round 0 sends packets that seat 2 never reads"},
		{plan.AllReduce, twoHops, 1, func(p *plan.Program) { drop(p, 1) },
			"seat 0, step 2, round 0 waits forever for seat 1, which has ended"},
	} {
		m := append([]plan.Machine{machine(1)}, eagerMachines(c.kind)...)[c.machine]
		op, program := mutant(newGroup(3).plan(t, m, inRounds(c.kind, 3, 0, 4)), wayOf(c.machine != staged), c.seat)
		c.mutate(program)
		relabel(program, len(op.Plans))
		if err := Check(op); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v\nwant %q", c.kind, err, c.want)
		}
	}
}

func TestPassMustCoverTheBuffers(t *testing.T) {
	op := newGroup(2).plan(t, machine(1), inRounds(plan.AllToAll, 2, 0, 4))
	op.Plans[0].Staged.Rounds--
	op.Plans[1].Staged.Rounds--
	const want = "staged pass: seat 0 has no chunk for byte 1536 of its output"
	if err := Check(op); err == nil || err.Error() != want {
		t.Errorf("got %v, want %q", err, want)
	}
}

// Users' plans can hold anything, so every answer must be a verdict and never a panic.
func TestGarbageGetsAVerdict(t *testing.T) {
	g, random := newGroup(3), rand.New(rand.NewPCG(3, 4))
	small := func() uint8 { return uint8(random.IntN(1 << random.IntN(9))) }
	for range 3000 {
		kind := plan.Kind(random.IntN(int(plan.Recv)))
		machines := append([]plan.Machine{machine(1)}, eagerMachines(kind)...)
		which := random.IntN(len(machines))
		eager := which > 0 || kind == plan.Barrier
		op, p := mutant(g.plan(t, machines[which], inRounds(kind, 3, 0, 3)), wayOf(eager), random.IntN(2))
		for range 1 + random.IntN(3) {
			s, o := &p.Steps[random.IntN(4)], &p.Operands[random.IntN(12)]
			fields := []*uint8{
				&p.Length, &p.Early, &p.Tail, &p.Cells, (*uint8)(&s.Action), &s.Lag, &s.Count,
				(*uint8)(&o.Space), &o.Seat, &o.Index,
			}
			*fields[random.IntN(len(fields))] = small()
			s.Extra += int8(random.IntN(3) - 1)
		}
		relabel(p, len(op.Plans))
		if err := Check(op); err != nil {
			if flaw, ok := errors.AsType[*Flaw](err); !ok || flaw.Seat >= len(op.Plans) {
				t.Fatalf("%v blames no seat", err)
			}
		}
	}
}
