package verify

import (
	"fmt"
	"slices"

	"dfccl/gocore/plan"
)

// Operation is what the seats ask for, and how they mean to do it.
type Operation struct {
	Kind  plan.Kind // Send and Recv both mean the transfer between them.
	Root  int
	Bytes uint64 // The count in bytes.
	// Counts, for AllToAllV, is the bytes that each seat gives each seat.
	Counts [][]uint64
	// Packets is set if the executor's inboxes hold self-flagging packets.
	Packets bool
	Plans   []plan.Plan // By seat.
}

// Way is one of a plan's passes.
type Way string

// The ways.
const (
	Eager  Way = "eager"
	Staged Way = "staged"
	Direct Way = "direct"
)

// Flaw is why a plan is wrong.
type Flaw struct {
	Way         Way
	InPlace     bool
	Seat        int
	Step, Round int // -1 if the fault does not lie with one.
	Problem     string
}

func (f *Flaw) Error() string {
	text := string(f.Way) + " pass"
	if f.InPlace {
		text += " in place"
	}
	return fmt.Sprintf("%s: %s %s", text, position{f.Seat, f.Step, f.Round}, f.Problem)
}

type position struct{ seat, step, round int }

func (p position) String() string {
	text := fmt.Sprintf("seat %d", p.seat)
	if p.step >= 0 {
		text += fmt.Sprintf(", step %d", p.step)
	}
	if p.round >= 0 {
		text += fmt.Sprintf(", round %d", p.round)
	}
	return text
}

func (p position) flaw(format string, args ...any) *Flaw {
	return &Flaw{Seat: p.seat, Step: p.step, Round: p.round, Problem: fmt.Sprintf(format, args...)}
}

// Check proves each pass that the seats could agree on, out of place and in place.
// If the plans are at fault, the error is a *Flaw.
func Check(op Operation) error {
	if err := op.check(); err != nil {
		return err
	}
	allHave := func(way Way) bool {
		return !slices.ContainsFunc(op.Plans, func(p plan.Plan) bool { return passOf(&p, way).Program == nil })
	}
	if allHave(Direct) {
		if err := checkPass(&op, Direct); err != nil {
			return err
		}
	}
	if allHave(Eager) {
		if err := checkPass(&op, Eager); err != nil {
			return err
		}
		// Any seat that needs a credit may find none.
		if !slices.ContainsFunc(op.Plans, func(p plan.Plan) bool { return p.Eager.Program.Credit != 0 }) {
			return nil
		}
	}
	return checkPass(&op, Staged)
}

func (op *Operation) check() error {
	seats := len(op.Plans)
	ragged := func(row []uint64) bool { return len(row) != seats }
	switch {
	case op.Kind >= plan.NumKinds:
		return fmt.Errorf("there is no operation of %s", op.Kind)
	case seats < 1 || seats > plan.MaxSeats || op.Kind.Paired() && seats != 2:
		return fmt.Errorf("%s cannot have %d seats", op.Kind, seats)
	case op.Root < 0 || op.Root >= seats:
		return fmt.Errorf("root %d is not one of %d seats", op.Root, seats)
	case op.Kind == plan.AllToAllV && (len(op.Counts) != seats || slices.ContainsFunc(op.Counts, ragged)):
		return fmt.Errorf("%s needs %d by %d counts", op.Kind, seats, seats)
	}
	return nil
}

func checkPass(op *Operation, way Way) error {
	for seat := range op.Plans {
		if flaw := checkForm(op, way, seat); flaw != nil {
			flaw.Way = way
			return flaw
		}
	}
	for _, inPlace := range []bool{false, true} {
		if inPlace && !op.worksInPlace(way) {
			break
		}
		if flaw := newModel(op, way, inPlace).prove(); flaw != nil {
			flaw.Way, flaw.InPlace = way, inPlace
			return flaw
		}
	}
	return nil
}

func passOf(p *plan.Plan, way Way) *plan.Pass {
	switch way {
	case Eager:
		return &p.Eager
	case Direct:
		return &p.Direct
	default:
		return &p.Staged
	}
}
