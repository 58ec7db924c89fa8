package verify

import (
	"math"

	"dfccl/gocore/plan"
)

// checkForm applies the rules that need no run. A pass that keeps them can be run
// without indexing out of range.
func checkForm(op *Operation, way Way, seat int) *Flaw {
	at, mine, first := position{seat, -1, -1}, &op.Plans[seat], &op.Plans[0]
	pass, agreed := passOf(mine, way), passOf(first, way)
	p, uneven, eager := pass.Program, op.Kind == plan.AllToAllV, way == Eager
	switch {
	case p == nil:
		return at.flaw("has no program, and may need one")
	case p.Length > plan.MaxSteps || p.Early > min(1, p.Length):
		return at.flaw("has %d steps, of which %d are early", p.Length, p.Early)
	case p.Early > 0 && p.Steps[0].Action != plan.Copy:
		return at.flaw("has an early step that is not a copy")
	case pass.Lanes < 1 || pass.Lanes > plan.MaxLanes || uint64(pass.Lanes)*uint64(pass.Chunk) > math.MaxUint32:
		return at.flaw("has %d lanes with chunks of %d bytes", pass.Lanes, pass.Chunk)
	case pass.Rounds < 1 || pass.Rounds > plan.MaxRounds || eager && (pass.Rounds > 1 || p.Tail > 0):
		return at.flaw("has %d rounds and %d more iterations", pass.Rounds, p.Tail)
	case uneven && len(mine.Extents) != 2*len(op.Plans) || !uneven && mine.Extents != nil:
		return at.flaw("has %d extents", len(mine.Extents))
	case op.unequalBuffers() && pass.Piece != op.Bytes:
		return at.flaw("has pieces of %d bytes, where the caller's have %d", pass.Piece, op.Bytes)
	case pass.Lanes != agreed.Lanes || p.Cells != agreed.Program.Cells:
		return at.flaw("disagrees with seat 0 on the lanes or the cells")
	// An inbox is laid out by the byte, whichever lane writes it.
	case pass.Chunk != agreed.Chunk && (!eager || !uneven):
		return at.flaw("disagrees with seat 0 on the chunk")
	case eager && !op.holdsStaging(seat) && p.Early != p.Length:
		return at.flaw("has steps after the early ones, where a buffered send ends")
	}
	for at.step = range int(p.Length) {
		if flaw := checkStep(op, way, p, at); flaw != nil {
			return flaw
		}
	}
	return nil
}

func checkStep(op *Operation, way Way, p *plan.Program, at position) *Flaw {
	step, seats := &p.Steps[at.step], len(op.Plans)
	switch step.Action {
	case plan.Signal, plan.Wait:
		if way == Eager {
			return at.flaw("signals or waits, which needs a turn")
		}
		if handsBack := way == Direct && op.Packets; handsBack && !endsProgram(p, at.step) || op.Packets && !handsBack && step.Once != 0 {
			return at.flaw("signals or waits out of place: a kernel's direct pass does so only at its end, and no other pass only there")
		}
		if step.Peers>>seats != 0 {
			return at.flaw("names a seat that does not exist")
		}
		return nil
	case plan.Copy:
		if step.Count%2 != 0 {
			return at.flaw("has a source without a target")
		}
	case plan.Spread:
		if way != Direct || step.Count < 2 {
			return at.flaw("spreads outside a direct pass, or to nowhere")
		}
	case plan.Reduce:
		if int(step.Count) <= seats {
			return at.flaw("needs a source for each seat, and a target")
		}
	default:
		return at.flaw("has the unknown action %d", step.Action)
	}
	if step.Count > plan.MaxStepOperands || uint64(step.First)+uint64(step.Count) > uint64(min(p.OperandCount, plan.MaxOperands)) {
		return at.flaw("has operands that an executor does not load")
	}
	operands := p.OperandsOf(step)
	if step.Action == plan.Reduce && operands[at.seat].Space != plan.Input {
		return at.flaw("does not take its own source from its input")
	}
	for i, o := range operands {
		target := step.Action == plan.Copy && i%2 == 1 || step.Action == plan.Reduce && i >= seats || step.Action == plan.Spread && i > 0
		if o.Use&^plan.UseTarget != step.Lag || (o.Use&plan.UseTarget != 0) != target {
			return at.flaw("labels operand %d with another lag or direction than its own", i)
		}
		if problem := checkOperand(op, way, p, at, o, target); problem != "" {
			return at.flaw("%s (operand %d)", problem, i)
		}
	}
	return nil
}

// endsProgram reports whether a step is the one last wait, or the one signal just before it or the end.
func endsProgram(p *plan.Program, index int) bool {
	step, after := &p.Steps[index], p.Steps[index+1:p.Length]
	return step.Once != 0 && step.Lag == 0 && step.Extra == 0 &&
		(len(after) == 0 || len(after) == 1 && step.Action == plan.Signal && after[0].Action == plan.Wait)
}

func checkOperand(op *Operation, way Way, p *plan.Program, at position, o plan.Operand, target bool) string {
	eager := way == Eager
	early, inbox := eager && at.step < int(p.Early), o.Space == plan.Inbox
	switch {
	case o.Space > plan.RemoteOutput:
		return "names an unknown space"
	case early && target && !inbox:
		return "writes something other than an inbox before the match"
	case early && !target && inbox:
		return "reads an inbox before the match"
	case target && (o.Space == plan.Input || o.Space == plan.Remote):
		return "writes to the input"
	case o.Space >= plan.Remote:
		if way != Direct || int(o.Seat) >= len(op.Plans) || !lent(op.Plans[o.Seat].Direct.Program, o.Space, at.seat) {
			return "uses a buffer that is not on offer"
		}
		if o.Space == plan.RemoteOutput && (!target || p.Written>>o.Seat&1 == 0 || at.step != 0) {
			return "uses another seat's output, other than by announced writes in the first step"
		}
		return ""
	case o.Space <= plan.Output && op.Kind == plan.AllToAllV && int(o.Index) >= len(op.Plans):
		return "names a piece that does not exist"
	case o.Space <= plan.Output:
		return ""
	case int(o.Seat) >= len(op.Plans) || o.Index >= p.Cells:
		return "names a cell that does not exist"
	case !inbox && (eager || way == Direct && op.Packets):
		return "uses staging without a turn"
	case !inbox && !op.holdsStaging(int(o.Seat)):
		return "uses the staging of a seat that holds none"
	case inbox && (!eager || target && p.Credit == 0):
		return "uses an inbox without a credit"
	case inbox && int(o.Seat) == at.seat:
		return "uses an inbox from itself to itself"
	case inbox && target && !early && !op.Packets:
		return "writes an inbox after the header that publishes it"
	}
	return ""
}

func lent(owner *plan.Program, space plan.Space, to int) bool {
	if space == plan.Remote {
		return owner.Readers>>to&1 != 0
	}
	return owner.Writers>>to&1 != 0
}
