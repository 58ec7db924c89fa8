package drive

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"dfccl/gocore/simulate"
)

// A rank with lead all-reduces pending lets the others go first, which bounds memory.
// It is more than a seat's credits, so such a rank's peers meet the staged pass too.
const lead = 8

// play is one round in progress.
type play struct {
	*Cluster
	keys  []string
	salt  uint64
	ranks []*rank
}

type rank struct {
	id      int
	program []simulate.Event // What is left of it.
	pending []*operation     // Oldest first.
	syncing bool             // A device sync follows its latest submission.
}

type operation struct {
	simulate.Event
	outcome
	seat    int
	value   int64
	stalled bool
}

// A rank contributes its weight times the collective's factor. So a contribution that is
// lost, or comes from another collective or round, changes the sum.
func weight(rank int) int64 { return int64(rank+1)*int64(rank+1)<<20 | 1 }

func (p *play) factor(e simulate.Event) int64 {
	return int64(p.salt + uint64(e.Group)<<16 + uint64(e.Index))
}

func (p *play) run(ctx context.Context, random *rand.Rand) (deadlocked bool, _ error) {
	for ctx.Err() == nil {
		random.Shuffle(len(p.ranks), func(i, j int) { p.ranks[i], p.ranks[j] = p.ranks[j], p.ranks[i] })
		moved, err := p.tick()
		if err != nil {
			return false, err
		}
		if !moved {
			return slices.ContainsFunc(p.ranks, func(r *rank) bool { return len(r.pending) > 0 }), nil
		}
	}
	return false, context.Cause(ctx)
}

// tick lets each rank submit once, and the schedulers come to rest. If no rank could
// submit, nothing will ever move again.
func (p *play) tick() (moved bool, err error) {
	for _, most := range [...]int{lead, simulate.MaxProgram} {
		for _, r := range p.ranks {
			if len(r.program) == 0 || len(r.pending) >= most || p.waiting(r) {
				continue
			}
			if err := p.submit(r); err != nil {
				return false, err
			}
			moved = true
		}
		if moved {
			break
		}
	}
	for _, g := range p.groups {
		g.settle()
	}
	for _, r := range p.ranks {
		if err := p.reap(r); err != nil {
			return false, err
		}
	}
	return moved, nil
}

func (p *play) waiting(r *rank) bool {
	return len(r.pending) > 0 && (p.waits == AtEach || p.waits == AtSyncs && r.syncing)
}

func (p *play) submit(r *rank) (err error) {
	if r.syncing && len(r.pending) > 0 {
		p.StalledSyncs++
	}
	e := r.program[0]
	op := &operation{Event: e, seat: slices.Index(p.workload.Groups[e.Group].Ranks, r.id), value: weight(r.id) * p.factor(e)}
	g := p.groups[e.Group]
	if op.outcome, err = g.allReduce(op.seat, p.keys[int(e.Index)%len(p.keys)], &op.value); err != nil {
		return p.blame(r, op, err)
	}
	g.pending[op.seat]++
	g.stirred = true
	r.program, r.pending, r.syncing = r.program[1:], append(r.pending, op), e.Sync
	return nil
}

// settle steps only where something may move: communicators do not affect each other.
func (g *group) settle() {
	for g.stirred {
		g.stirred = false
		for seat, pending := range g.pending {
			if pending > 0 && g.step(seat) {
				g.stirred = true
			}
		}
	}
}

// reap checks and forgets the all-reduces that have ended.
func (p *play) reap(r *rank) error {
	left := r.pending[:0]
	for _, op := range r.pending {
		if !op.Ended() {
			if !op.stalled {
				p.Stalled++
			}
			op.stalled, left = true, append(left, op)
			continue
		}
		g := p.groups[op.Group]
		if err := op.Err(); err != nil {
			return p.blame(r, op, err)
		}
		if want := g.weight * p.factor(op.Event); op.value != want {
			return p.blame(r, op, fmt.Errorf("the sum is %d, and should be %d", op.value, want))
		}
		g.pending[op.seat]--
		p.Checked++
	}
	r.pending = left
	return nil
}

func (p *play) blame(r *rank, op *operation, cause error) error {
	return fmt.Errorf("rank %d, collective %d of %s: %w", r.id, op.Index, p.workload.Groups[op.Group].Name, cause)
}
