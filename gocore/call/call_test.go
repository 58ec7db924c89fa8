package call

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"dfccl/gocore/elem"
	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
)

var memory [256]int32

// newCall is for rank 1 of 3, with 4 elements to a piece. in and out are indices into memory.
func newCall(kind plan.Kind, in, out int) Call {
	return Call{
		Kind: kind, Type: elem.Int32, Count: 4, Peer: 1,
		Input: unsafe.Pointer(&memory[in]), Output: unsafe.Pointer(&memory[out]),
		InputCounts: []uint64{1, 2, 3}, OutputCounts: []uint64{0, 2, 5},
	}
}

func TestRefusals(t *testing.T) {
	for says, c := range map[string]struct {
		kind  plan.Kind
		code  fault.Code
		spoil func(*Call)
	}{
		"there is no operation of kind 12":      {plan.NumKinds, fault.Invalid, func(*Call) {}},
		"gather: there is no type 17":           {plan.Gather, fault.Invalid, func(c *Call) { c.Type = elem.NumTypes }},
		"operator 9 is not defined on int32":    {plan.ReduceTo, fault.Invalid, func(c *Call) { c.Reduction = elem.NumOps }},
		"premul_sum is not defined on bool":     {plan.AllReduce, fault.Invalid, func(c *Call) { c.Type, c.Reduction = elem.Bool, elem.PremulSum }},
		"must be a whole number":                {plan.AllReduce, fault.Invalid, func(c *Call) { c.Reduction, c.Scale = elem.PremulSum, 0.5 }},
		"root -1 is not one of the ranks":       {plan.Scatter, fault.Invalid, func(c *Call) { c.Peer = -1 }},
		"root 257 is not one of the ranks":      {plan.Broadcast, fault.Invalid, func(c *Call) { c.Peer = 257 }},
		"peer 3 is not one of the ranks 0 to 2": {plan.Recv, fault.Invalid, func(c *Call) { c.Peer = 3 }},
		"take no key":                           {plan.Send, fault.Invalid, func(c *Call) { c.Key = "k" }},
		"the key has 1025 bytes":                {plan.Barrier, fault.Limit, func(c *Call) { c.Key = strings.Repeat("k", MaxKey+1) }},
		"all_reduce: a buffer may have at most": {plan.AllReduce, fault.Limit, func(c *Call) { c.Count = 1 << 62 }},
		"all_gather: a buffer may have at most": {plan.AllGather, fault.Limit, func(c *Call) { c.Count = MaxBytes / 4 }},
		"all_to_all_v: a buffer may have":       {plan.AllToAllV, fault.Limit, func(c *Call) { c.InputCounts[0] = math.MaxUint64 }},
		"for each of 3 ranks":                   {plan.AllToAllV, fault.Invalid, func(c *Call) { c.OutputCounts = nil }},
		"sends itself 2 elements but expects 0": {plan.AllToAllV, fault.Invalid, func(c *Call) { c.OutputCounts[1] = 0 }},
		"the input is null":                     {plan.Send, fault.Invalid, func(c *Call) { c.Input = nil }},
		"the output is null":                    {plan.Gather, fault.Invalid, func(c *Call) { c.Output = nil }},
	} {
		bad := newCall(c.kind, 0, 100)
		c.spoil(&bad)
		if err := bad.Check(1, 3); fault.CodeOf(err) != c.code || !strings.Contains(err.Error(), says) {
			t.Errorf("got code %d (%v), want %d (%s)", fault.CodeOf(err), err, c.code, says)
		}
	}
}

func TestOnlyExactOverlapIsAllowed(t *testing.T) {
	const never = 1000
	for kind, c := range map[plan.Kind]struct{ in, out, inPlace int }{
		plan.AllReduce: {4, 4, 0}, plan.Broadcast: {4, 4, 0}, plan.ReduceTo: {4, 4, 0}, plan.AllToAll: {12, 12, 0},
		plan.AllGather: {4, 12, -4}, plan.Gather: {4, 12, -4}, plan.ReduceScatter: {12, 4, 4}, plan.Scatter: {12, 4, 4},
		plan.AllToAllV: {6, 7, never},
	} {
		for shift := -20; shift <= 20; shift++ {
			request := newCall(kind, 100, 100+shift)
			allowed := shift >= c.in || -shift >= c.out || shift == c.inPlace
			if err := request.Check(1, 3); (err == nil) != allowed {
				t.Errorf("%s with the output %d elements after the input: %v", kind, shift, err)
			}
		}
	}
}

func TestWhatAKindIgnoresIsCleared(t *testing.T) {
	barrier, gather := newCall(plan.Barrier, 0, 0), newCall(plan.Gather, 0, 1)
	barrier.Type, barrier.Root, gather.Reduction, gather.Peer = 99, 2, 99, 2
	if err := errors.Join(barrier.Check(1, 3), gather.Check(1, 3)); err != nil {
		t.Fatal(err)
	}
	if barrier.Signature != (Signature{Kind: plan.Barrier}) || barrier.Input != nil {
		t.Errorf("a barrier keeps %#v", barrier)
	}
	if gather.Signature != (Signature{Kind: plan.Gather, Type: elem.Int32, Count: 4, Root: 2}) || gather.Output != nil {
		t.Errorf("a gather to another rank keeps %#v", gather)
	}
}

func TestUnevenRequest(t *testing.T) {
	c := newCall(plan.AllToAllV, 0, 100)
	var got []uint64
	for _, e := range c.Request().Extents {
		got = append(got, e.Offset, e.Bytes)
	}
	if want := []uint64{0, 4, 4, 8, 12, 12, 0, 0, 0, 8, 8, 20}; !slices.Equal(got, want) {
		t.Errorf("got offsets and sizes %v, want %v", got, want)
	}
}

func TestCallbacksMayWaitForEachOther(t *testing.T) {
	var w Work
	cause, relay, results := errors.New("cause"), make(chan error), make(chan error)
	w.Notify(func(error) { results <- <-relay })
	w.Notify(func(err error) { relay <- err })
	if w.Ended() || w.Err() != nil {
		t.Error("the work has an outcome before its end")
	}
	w.End(cause)
	w.Notify(func(err error) { results <- err })
	for _, err := range []error{<-results, <-results, w.Err()} {
		if !errors.Is(err, cause) {
			t.Errorf("got %v", err)
		}
	}
}

func TestInterruptIsAskedOncePerPeriod(t *testing.T) {
	asked, start := 0, time.Unix(1, 0)
	interrupt := Interrupt(func() bool { asked++; return asked == 3 })
	var last time.Time
	for tenths := range 31 {
		err := interrupt.Poll(&last, start.Add(InterruptPeriod*time.Duration(tenths)/10))
		if asked != tenths/10 || (fault.CodeOf(err) == fault.Interrupted) != (tenths == 30) {
			t.Fatalf("after %d tenths of a period it was asked %d times, and gave %v", tenths, asked, err)
		}
	}
}
