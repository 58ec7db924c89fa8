package arena_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"dfccl/gocore/arena"
	"dfccl/gocore/host"
	"dfccl/gocore/plan"
)

// eachLayout visits the host's layouts, and ones like a GPU's from cramped to roomy.
func eachLayout(t *testing.T, visit func(t *testing.T, size int, of func(rank int) *arena.Layout)) {
	for _, size := range []int{1, 2, 3, 8, 33, 64} {
		t.Run(fmt.Sprint("host ", size), func(t *testing.T) {
			visit(t, size, func(rank int) *arena.Layout { return host.NewLayout(rank, size) })
		})
		for lanes, room := range map[int]uint64{1: 1, 7: 2 << 20, 47: 1, plan.MaxLanes: 24 << 20} {
			m := plan.Machine{
				Collective: plan.Room{Inbox: 1 + room/uint64(size*arena.Credits), Stage: room},
				Pair:       plan.Room{Inbox: 8 << 10, Stage: room / 3},
				Lanes:      lanes, Packets: true, Sweep: 128 << 10, Direct: true, DirectChunk: 1 << 20,
			}
			t.Run(fmt.Sprint(lanes, " lanes ", size), func(t *testing.T) {
				visit(t, size, func(rank int) *arena.Layout { return arena.New(m, rank, size) })
			})
		}
	}
}

type area struct {
	name         string
	start, bytes uint64
}

func checkDisjoint(t *testing.T, areas []area, limit uint64) {
	t.Helper()
	slices.SortFunc(areas, func(a, b area) int { return cmp.Compare(a.start, b.start) })
	areas = append(slices.Compact(areas), area{"the end", limit, 0})
	for i, a := range areas[:len(areas)-1] {
		if a.start%16 != 0 || a.start+a.bytes > areas[i+1].start {
			t.Errorf("%+v is misaligned or runs into %+v", a, areas[i+1])
		}
	}
}

func TestAreasAreDisjoint(t *testing.T) {
	eachLayout(t, func(t *testing.T, size int, of func(int) *arena.Layout) {
		l, n := of(size-1), uint64(size)
		m, c, lanes := l.Machine, l.Route(plan.AllReduce, 0), uint64(l.Machine.Lanes)
		if words := uint32(max(size, 2) + arena.GrantWords); l.Row(1) < 8*words || l.Bytes > math.MaxUint32 {
			t.Fatalf("rows have %d bytes, and the arena %d", l.Row(1), l.Bytes)
		}
		shared := []area{
			{"rows", 0, uint64(l.Row(arena.Slots))}, {"probe", uint64(l.Probe), 8 * n},
			{"acks", uint64(c.Acks), 4 * n * uint64(c.Credits)}, {"signals", uint64(c.Signals), 8 * n * lanes},
			{"inbox", uint64(c.Inbox), n * uint64(c.Credits) * uint64(c.Buffer)},
			{"freed", uint64(c.Freed), 8 * n}, {"stage", uint64(c.Stage), m.Collective.Stage},
		}
		private := []area{{"uses", uint64(c.Uses), 4 * uint64(c.Credits)}, {"turn", uint64(c.Turn), 8}}
		for peer := range size {
			send, recv, theirs := l.Route(plan.Send, peer), l.Route(plan.Recv, peer), *of(peer).Route(plan.Recv, size-1)
			if theirs.Seat = plan.Sender; *send != theirs || send.Rank(plan.Receiver) != peer {
				t.Fatalf("a send has %+v, and its receive %+v", *send, theirs)
			}
			credits := uint64(send.Credits)
			shared = append(shared,
				area{fmt.Sprint("acks from ", peer), uint64(send.Acks), 4 * 2 * credits},
				area{fmt.Sprint("signals from ", peer), uint64(send.Signals), 8 * 2 * lanes},
				area{fmt.Sprint("inbox from ", peer), uint64(recv.Inbox), credits * uint64(recv.Buffer)},
				area{"pair freed", uint64(recv.Freed), 8 * 2}, area{"pair stage", uint64(recv.Stage), m.Pair.Stage})
			private = append(private,
				area{fmt.Sprint("uses to ", peer), uint64(send.Uses), 4 * credits}, area{"pair turn", uint64(recv.Turn), 8})
		}
		checkDisjoint(t, shared, l.Bytes)
		checkDisjoint(t, private, l.Counters)
	})
}

func TestPlansFit(t *testing.T) {
	eachLayout(t, func(t *testing.T, size int, of func(int) *arena.Layout) {
		l, library, random := of(0), plan.NewLibrary(0, size), rand.New(rand.NewPCG(uint64(size), 0))
		for range 1000 {
			r := plan.Request{Kind: plan.Kind(random.IntN(int(plan.NumKinds))), Bytes: random.Uint64N(1 << random.IntN(33))}
			if r.Kind == plan.AllToAllV {
				r.Extents = slices.Repeat([]plan.Extent{{Bytes: r.Bytes}}, 2*size)
			}
			var p plan.Plan
			if !library.Plan(&l.Machine, r, &p) {
				t.Fatalf("no plan for %s of %d bytes", r.Kind, r.Bytes)
			}
			stage := l.Machine.Collective.Stage
			if r.Kind.Paired() {
				stage = l.Machine.Pair.Stage
			}
			for _, s := range []plan.Pass{p.Staged, p.Direct} {
				stages := s.Program != nil && (s == p.Staged || s.Program.Slices > 0)
				if stages && uint64(s.Lanes)*uint64(s.Program.Cells)*2*uint64(s.Chunk) > stage {
					t.Fatalf("%s of %d bytes: %d lanes with chunks of %d overflow the staging", r.Kind, r.Bytes, s.Lanes, s.Chunk)
				}
			}
			if e := p.Eager; e.Program != nil {
				need, cell := (e.Piece+plan.Row-1)/plan.Row*plan.Row, l.Route(r.Kind, 0).Buffer/uint32(e.Program.Cells)
				if l.Machine.Packets {
					need *= 2
				}
				if need > uint64(cell) || cell%16 != 0 {
					t.Fatalf("%s of %d bytes needs %d in a cell of %d", r.Kind, r.Bytes, need, cell)
				}
			}
		}
	})
}

func TestWordsCarryTheirTag(t *testing.T) {
	for _, tag := range []uint64{1, 2, 1<<40 - 1} {
		for _, payload := range []uint32{0, arena.PayloadMask} {
			word := arena.Word(tag, payload)
			got, ok := arena.Payload(word, tag)
			if _, stale := arena.Payload(word, tag-1); !ok || got != payload || stale {
				t.Errorf("tag %d and payload %d came back as %d, %t, and under the tag before as %t", tag, payload, got, ok, stale)
			}
		}
	}
}
