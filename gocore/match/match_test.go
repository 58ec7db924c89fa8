package match

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"dfccl/gocore/arena"
	"dfccl/gocore/call"
	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
	"dfccl/gocore/shm"
)

type rank struct {
	*Table
	layout *arena.Layout
	t      *testing.T
}

func newRanks(t *testing.T, size int) (ranks []rank) {
	region, err := shm.Map(nil, Bytes(size))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(region.Release)
	for i := range size {
		ranks = append(ranks, rank{Open(region, i, size, time.Minute), arena.New(plan.Machine{Lanes: 1}, i, size), t})
	}
	return ranks
}

func (r rank) try(c call.Call) (Slot, error) { return r.Join(&c, r.layout.Route(c.Kind, c.Peer)) }

func (r rank) must(c call.Call) Slot {
	r.t.Helper()
	slot, err := r.try(c)
	if err != nil {
		r.t.Error(err)
	}
	return slot
}

func (r rank) finish(slot Slot) { r.Place(slot.Index, r.Rank).State.Store(State(slot.Tag, Done)) }

func keyed(key any) call.Call { return call.Call{Key: fmt.Sprint(key)} }

func paired(kind plan.Kind, peer int, tag int64) call.Call {
	return call.Call{Kind: kind, Peer: peer, Tag: tag}
}

func TestNamesMatchOldestFirst(t *testing.T) {
	ranks := newRanks(t, 2)
	calls := []call.Call{
		{}, {}, keyed("a"), keyed("a"), keyed("b"),
		paired(plan.Send, 1, 0), paired(plan.Send, 1, 0), paired(plan.Send, 1, arena.Slots), paired(plan.Recv, 1, 0),
	}
	var slots []Slot
	for _, c := range calls {
		slot := ranks[0].must(c)
		if slices.Contains(slots, slot) {
			t.Fatalf("%+v shares a slot", c)
		}
		slots = append(slots, slot)
	}
	for _, i := range []int{8, 7, 5, 4, 2, 0, 6, 3, 1} {
		c, seat := calls[i], 1
		if c.Kind.Paired() {
			c.Kind, c.Peer, seat = plan.Send+plan.Recv-c.Kind, 0, int(plan.Recv-c.Kind)
		}
		early := ranks[0].Submitted(slots[i], seat)
		if got := ranks[1].must(c); got != slots[i] || early || !ranks[0].Submitted(slots[i], seat) {
			t.Errorf("call %d joined %+v, want %+v; it looked submitted before: %t", i, got, slots[i], early)
		}
	}
}

func TestSlotIsReusedOnlyWhenAllAreDone(t *testing.T) {
	ranks, slots := newRanks(t, 2), map[uint32]Slot{}
	for i := range arena.Slots {
		slot := ranks[0].must(keyed(i))
		slots[slot.Index] = slot
	}
	if len(slots) != arena.Slots {
		t.Fatalf("%d operations took %d slots", arena.Slots, len(slots))
	}
	full := func(when string) {
		if _, err := ranks[0].try(call.Call{}); fault.CodeOf(err) != fault.Limit || ranks[0].Failure() != nil {
			t.Fatalf("%s: %v", when, err)
		}
	}
	full("at first")
	old := ranks[1].must(keyed(77))
	full("once matched")
	ranks[0].finish(old)
	ranks[1].Place(old.Index, 1).State.Store(State(old.Tag, Abandoned))
	full("while a seat is not done")
	ranks[1].finish(old)
	slot := ranks[0].must(call.Call{})
	if slot.Index != old.Index || slot.Tag <= old.Tag || ranks[1].must(call.Call{}) != slot {
		t.Errorf("got %+v after %+v", slot, old)
	}
	full("while the places still say that the last operation is done")
}

func TestCapturedOperationKeepsTwoSlotsUntilRetired(t *testing.T) {
	ranks, captured := newRanks(t, 2), keyed("graph")
	captured.Captured = true
	slot := ranks[0].must(captured)
	if theirs := ranks[1].must(captured); theirs != slot || slot.Second == slot.Index {
		t.Fatalf("the ranks got %+v and %+v", slot, theirs)
	}
	for i := range arena.Slots - 2 {
		ranks[0].must(keyed(i))
	}
	const replays = 1000
	for _, r := range ranks {
		r.Place(slot.Index, r.Rank).State.Store(State(slot.Tag+replays, Replayed))
	}
	for _, r := range ranks {
		if got, err := ranks[0].try(keyed("early")); fault.CodeOf(err) != fault.Limit {
			t.Fatalf("got %+v and %v before rank %d retired", got, err, r.Rank)
		}
		r.Retire(slot, r.Rank)
	}
	for range 2 {
		if got := ranks[0].must(keyed("late")); got.Index != slot.Index && got.Index != slot.Second || got.Tag <= slot.Tag+replays {
			t.Errorf("got %+v after %d replays of %+v", got, replays, slot)
		}
	}
}

func TestCapturedMustMatchCaptured(t *testing.T) {
	ranks := newRanks(t, 2)
	ranks[0].must(call.Call{Captured: true})
	if _, err := ranks[1].try(call.Call{}); fault.CodeOf(err) != fault.Mismatch || !strings.Contains(err.Error(), "captured") {
		t.Errorf("got %v", err)
	}
}

func TestConcurrentJoinsAgreeOverLaps(t *testing.T) {
	const size, window = 3, arena.Slots / 2
	ranks, tags := newRanks(t, size), make([]uint64, arena.Slots)
	for lap := range 5 {
		var slots [size][window]Slot
		var group sync.WaitGroup
		for i, r := range ranks {
			group.Go(func() {
				for _, key := range rand.New(rand.NewPCG(uint64(lap), uint64(i))).Perm(window) {
					slots[i][key] = r.must(keyed(lap*window + key))
					r.finish(slots[i][key])
				}
			})
		}
		group.Wait()
		if slots[1] != slots[0] || slots[2] != slots[0] {
			t.Fatalf("the ranks disagree in lap %d", lap)
		}
		latest := slices.Clone(tags)
		seen := map[Slot]bool{}
		for _, slot := range slots[0] {
			if seen[slot] || slot.Tag <= latest[slot.Index] {
				t.Fatalf("%+v was given out before", slot)
			}
			seen[slot], tags[slot.Index] = true, max(tags[slot.Index], slot.Tag)
		}
	}
}

func TestFrozenPeerTimesAJoinOut(t *testing.T) {
	ranks := newRanks(t, 2)
	ranks[1].slots[0].lock.Store(1)
	ranks[0].Timeout = time.Millisecond
	if _, err := ranks[0].try(call.Call{}); fault.CodeOf(err) != fault.Timeout || ranks[1].Failure() == nil {
		t.Errorf("got %v, and the peer sees %v", err, ranks[1].Failure())
	}
}

func TestFirstFailureStands(t *testing.T) {
	for code, elsewhere := range map[fault.Code]fault.Code{
		fault.Mismatch: fault.Mismatch, fault.Timeout: fault.Timeout, fault.Closed: fault.Peer, fault.System: fault.Peer,
	} {
		ranks, text := newRanks(t, 2), strings.Repeat("first ", 1000)
		first, second := ranks[1].Fail(fault.New(code, "%s", text)), ranks[0].Fail(fault.New(fault.Internal, "second"))
		if fault.CodeOf(first) != code || fault.CodeOf(second) != elsewhere || !strings.HasPrefix(second.Error(), text[:1000]) {
			t.Errorf("code %d became %d, and %d elsewhere: %.20s", code, fault.CodeOf(first), fault.CodeOf(second), second)
		}
	}
}

func TestNewsIsCollectedOnce(t *testing.T) {
	ranks := newRanks(t, 2)
	for _, posted := range [][]uint32{{0, 63, 64, 4095, 4096, arena.Slots - 1}, nil, {64}} {
		for _, slot := range slices.Concat(posted, posted) {
			ranks[0].News(1).Post(slot)
		}
		var got []uint32
		for _, r := range ranks {
			r.News(r.Rank).Collect(func(slot uint32) { got = append(got, slot) })
		}
		if !slices.Equal(got, posted) {
			t.Errorf("collected %v, want %v", got, posted)
		}
	}
	if Bytes(2)%4096 != 0 {
		t.Errorf("what follows a table of %d bytes is not aligned", Bytes(2))
	}
}
