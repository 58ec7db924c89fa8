package plan

import (
	"math/rand/v2"
	"testing"
	"unsafe"
)

func roomy(lanes int) *Machine {
	room := Room{Inbox: 64 << 10, Stage: 8 << 20}
	return &Machine{
		Collective: room, Pair: room, Lanes: lanes, Packets: true, Sweep: 64 << 10, Direct: true,
		Costs: Costs{Hop: 2000, Lane: 0.02, EagerLane: 0.03},
	}
}

// Lanes that tile a buffer share none of it, which is what lets the verifier follow one.
func TestChunksTileTheBuffer(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, size := range []int{1, 2, 3, 8, 63, 64} {
		library := NewLibrary(size-1, size)
		for range 200 {
			r := Request{Kind: Kind(random.IntN(int(AllToAllV))), Bytes: 1 + random.Uint64N(1<<random.IntN(20))}
			m := roomy(1 + random.IntN(MaxLanes))
			var p Plan
			ok := library.Plan(m, r, &p)
			if lanes := max(p.Eager.Lanes, p.Staged.Lanes, p.Direct.Lanes); !ok || lanes < 1 || lanes > m.Lanes {
				t.Fatalf("%+v on %d ranks has %d of %d lanes", r, size, lanes, m.Lanes)
			}
			in, out := r.Kind.Pieces(size, true)
			for _, pass := range []*Pass{&p.Eager, &p.Staged, &p.Direct} {
				if pass.Program == nil {
					continue
				}
				var done uint64
				for piece := range max(in, out, int(pass.Program.Slices)) {
					for chunk := range uint64(pass.Rounds) * uint64(pass.Lanes) {
						offset, bytes := p.Span(pass, input(piece), chunk*uint64(pass.Chunk))
						if bytes > 0 && offset != done {
							t.Fatalf("%+v on %d ranks: a chunk starts at %d, after one that ends at %d", r, size, offset, done)
						}
						done += bytes
					}
				}
				if want := uint64(max(in, out)) * r.Bytes; done != want || pass.Chunk%Row != 0 {
					t.Fatalf("%+v on %d ranks: chunks of %d cover %d bytes of %d", r, size, pass.Chunk, done, want)
				}
			}
		}
	}
}

func TestCostsChooseTheProgram(t *testing.T) {
	library := NewLibrary(0, 5)
	oneHop := library.choices[AllReduce][0].eager
	for _, c := range []struct {
		bytes     uint64
		hop, link float64
		want      *Program
	}{
		{0, 2000, 0, library.nothing},
		{1, 2000, 0, oneHop},
		{16 << 10, 2000, 0, oneHop},
		{64 << 10, 2000, 0, library.twoHops},
		{1 << 20, 2000, 0, nil}, // No inbox holds it.
		{16 << 10, 2000, 1.0 / 16, library.twoHops},
		{64 << 10, 2000, 1.0 / 8, nil}, // Packets take twice the bytes of a slow link.
		{16 << 10, 1e6, 1.0 / 8, oneHop},
	} {
		var p Plan
		m := roomy(4)
		m.Costs.Hop, m.Costs.Link = c.hop, c.link
		if !library.Plan(m, Request{Kind: AllReduce, Bytes: c.bytes}, &p) || p.Eager.Program != c.want {
			t.Errorf("%d bytes, with hops of %g ns and %g ns per byte, got the wrong eager program", c.bytes, c.hop, c.link)
		}
	}
}

func TestHugeCounts(t *testing.T) {
	library, r := NewLibrary(0, 2), Request{Kind: AllGather, Bytes: 1<<39 + 1}
	var p Plan
	if !library.Plan(roomy(4), r, &p) {
		t.Fatal("no plan")
	}
	if offset, bytes := p.Span(&p.Staged, output(1), 1<<39); offset != 1<<40+1 || bytes != 1 {
		t.Errorf("the last byte is %d bytes at %d", bytes, offset)
	}
	narrow := roomy(1)
	narrow.Sweep = Row
	if library.Plan(narrow, r, &p) {
		t.Errorf("accepted %d rounds", p.Staged.Rounds)
	}
}

func TestImageHoldsEachProgram(t *testing.T) {
	for _, size := range []int{1, 3, MaxSeats} {
		library := NewLibrary(size/2, size)
		programs := []*Program{library.nothing, library.twoHops}
		for _, choices := range library.choices {
			for _, c := range choices {
				programs = append(programs, c.eager, c.staged)
			}
		}
		for _, p := range programs {
			var loaded Program
			copy(unsafe.Slice((*byte)(unsafe.Pointer(&loaded)), p.Bytes), library.Image[p.Offset:])
			if loaded != *p || p.Offset%8 != 0 {
				t.Fatalf("of %d ranks, the program at %d differs from its image", size, p.Offset)
			}
		}
	}
}
