package host

import (
	"errors"
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"dfccl/gocore/arena"
	"dfccl/gocore/call"
	"dfccl/gocore/heap"
	"dfccl/gocore/plan"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newSharingRig has ranks that map each other's heaps already.
func newSharingRig(t *testing.T, size int) *rig {
	r := newRig(t, size)
	r.share(os.NewFile(uintptr(must(unix.Dup(int(must(heap.File()).Fd())))), "heap"))
	r.sumApart(large)
	r.sumApart(large)
	return r
}

func (r *rig) share(file *os.File) {
	view := heap.NewView(file)
	r.t.Cleanup(view.Close)
	for _, team := range r.teams {
		for rank := range r.teams {
			team.Share(rank, view)
		}
	}
}

func (r *rig) shareable(count int, value int32) []int32 {
	start := must(heap.Alloc(4 * uint64(count)))
	r.t.Cleanup(func() { must(heap.Free(uintptr(start))) })
	buffer := unsafe.Slice((*int32)(start), count)
	copy(buffer, slices.Repeat([]int32{value}, count))
	return buffer
}

// sumApart checks an all-reduce of shareable inputs, and reports whether it was direct.
func (r *rig) sumApart(count int) (direct bool) {
	r.t.Helper()
	var jobs []*Job
	var outputs [][]int32
	for rank := range r.teams {
		outputs = append(outputs, make([]int32, count))
		jobs = append(jobs, r.start(rank, call.Call{}, r.shareable(count, 1<<rank), outputs[rank]))
	}
	r.settle(func() {})
	for rank, j := range jobs {
		r.expect(j, outputs[rank], 1<<len(jobs)-1)
	}
	return jobs[0].direct()
}

func TestShareableInputsAreReadInPlace(t *testing.T) {
	for _, size := range []int{2, 3, plan.MaxDirectSeats, plan.MaxDirectSeats + 1} {
		r := newSharingRig(t, size)
		for _, count := range []int{4500, large} {
			if got := r.sumApart(count); got != (size <= plan.MaxDirectSeats) {
				t.Errorf("%d ranks with %d elements were direct: %t", size, count, got)
			}
		}
	}
}

func TestHeapThatCannotBeMappedIsStaged(t *testing.T) {
	r := newRig(t, 2)
	r.share(must(os.OpenFile(os.DevNull, os.O_WRONLY, 0)))
	for range 4 {
		if r.sumApart(large) {
			t.Error("it was direct")
		}
	}
}

func TestWithdrawnInputIsNeverAResult(t *testing.T) {
	// The sender gives up before the receiver has come, or after each number of its steps.
	for steps := -1; ; steps++ {
		r := newSharingRig(t, 2)
		input, output := r.shareable(20*large, 7), make([]int32, 20*large)
		r.start(0, end(plan.Send, 1, 0), input, input)
		giveUp := func() { r.teams[0].Stop(errors.New("given up")); clear(input) }
		if steps < 0 {
			giveUp()
		}
		receive := r.start(1, end(plan.Recv, 0, 0), output, output)
		for range steps {
			r.teams[1].Step()
		}
		if receive.Ended() {
			if r.expect(receive, output, 7); !receive.direct() || steps < 4 {
				t.Errorf("it took %d steps, and was direct: %t", steps, receive.direct())
			}
			return
		}
		giveUp()
		if r.settle(func() {}); receive.Ended() {
			t.Fatalf("the receive ended, though its input was withdrawn after %d steps", steps)
		}
	}
}

func TestSenderMayMissItsSignal(t *testing.T) {
	r := newSharingRig(t, 2)
	var sends []*Job
	for tag := range int32(3) {
		input, output := r.shareable(large, tag+1), make([]int32, large)
		sends = append(sends, r.start(0, end(plan.Send, 1, int64(tag)), input, input))
		receive := r.start(1, end(plan.Recv, 0, int64(tag)), output, output)
		for range 10 {
			r.teams[1].Step()
		}
		r.expect(receive, output, tag+1)
	}
	r.settle(func() {})
	for tag, send := range sends {
		if !send.Ended() {
			t.Errorf("send %d has not ended", tag)
		}
	}
}

func TestSenderKeepsItsInputUntilItIsRead(t *testing.T) {
	r := newSharingRig(t, 2)
	input, output := r.shareable(20*large, 7), make([]int32, 20*large)
	for range 2 { // The second finds the first's signal.
		send, receive := r.start(0, end(plan.Send, 1, 0), input, input), r.start(1, end(plan.Recv, 0, 0), output, output)
		r.settle(func() {
			if send.Ended() && !receive.Ended() {
				t.Fatal("the send ended first")
			}
		})
		r.expect(receive, output, 7)
	}
}

func TestSendersOffsetIsNeverTakenForAHeader(t *testing.T) {
	// A sender's offset lies where seat 4 of a collective has its header.
	const sender, tag = 4, 2
	r := newSharingRig(t, sender+1)
	whole := r.shareable((tag+1)<<arena.PayloadBits/4, 0)
	offset, _ := heap.Locate(uintptr(unsafe.Pointer(&whole[0])), 4)
	input, output := whole[(arena.Word(tag, 0)-offset)/4:][:large], make([]int32, large)
	transfer := func(tag uint32) *Job {
		send := r.start(sender, end(plan.Send, 0, int64(tag)), input, input)
		r.start(0, end(plan.Recv, sender, int64(tag)), output, output)
		r.settle(func() {})
		return send
	}
	const home = 16 // Of the next collective.
	send := transfer((home - transfer(0).task.Slot.Index) % arena.Slots)

	var j *Job
	for rank := range sender {
		j, _ = r.submit(rank, call.Call{}, small, 1)
	}
	if slot := j.task.Slot; !send.direct() || slot.Index != send.task.Slot.Index || slot.Tag != tag {
		t.Fatalf("the collective has %v, after a send with %v that was direct: %t", slot, send.task.Slot, send.direct())
	}
	if r.settle(func() {}); j.Ended() {
		t.Error("the collective ended without its last rank")
	}
}
