package task

import (
	"dfccl/gocore/call"
	"dfccl/gocore/match"
	"dfccl/gocore/timeline"
)

// Errand is an operation that spans hosts, whose work a proxy does. On a GPU its task is a
// stand-in: a barrier between the kernel, in seat 0, and the proxy, in seat 1.
type Errand interface {
	// Enrol takes the place of a join, and returns the call's Number and its entry in the timeline.
	Enrol(call.Call, *timeline.Ring) (number uint64, _ timeline.Entry, _ error)
	// Rows returns where the GPU sees the barrier's two rows, which are ErrandRow apart.
	Rows() uint64
	// Answered reports whether the proxy has come to the barrier with a tag.
	Answered(tag uint64) bool
	// Retire says that no kernel will look at the rows again.
	Retire()
}

const (
	// ErrandRow is the bytes in a row of an Errand.
	ErrandRow = 64
	// ErrandFerry is how far behind its first row a plan.Ferry lies, if its plan has an early step.
	ErrandFerry = 2 * ErrandRow
)

// enrol gives a stand-in a slot of its own, for its state. Peers may have heard of it by then.
func (t *Task) enrol(table *match.Table) (err error) {
	if t.Number, t.Entry, err = t.Errand.Enrol(t.Call, t.Timeline); err != nil || t.Memory != call.Device {
		return err
	}
	if t.Slot, err = table.Join(&t.Call, t.Route); err != nil {
		t.Entry.End(err)
		return table.Fail(err)
	}
	return nil
}
