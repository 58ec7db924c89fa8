package hier

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"dfccl/gocore/plan"
)

func even(hosts, each int) *Atlas {
	var names []string
	for rank := range hosts * each {
		names = append(names, fmt.Sprint(rank/each))
	}
	return NewAtlas(names)
}

func waves(p *Plan, visit func(number int, w *Wave)) {
	var w Wave
	for number := Prelude; number < p.Waves; number++ {
		if number != Prelude || p.Meets {
			p.Wave(number, &w)
			visit(number, &w)
		}
	}
}

// Package comm runs small jobs with real data. This covers sizes that it cannot.
func TestEveryMessageHasOneReceive(t *testing.T) {
	type message struct {
		from, to, wave int
		part           uint32
	}
	uneven := NewAtlas([]string{"a", "b", "a", "c", "a", "d", "e", "e", "f"})
	for _, atlas := range []*Atlas{uneven, even(17, 2), even(70, 1)} {
		for kind := range plan.AllToAllV {
			for _, bytes := range []uint64{0, 4, 70_000, 1_500_004} {
				for _, device := range []bool{false, true} {
					sent, received := map[message]uint64{}, map[message]uint64{}
					for rank := range atlas.Size() {
						var p Plan
						atlas.Plan(Request{Kind: kind, Root: 3, Bytes: bytes, Rank: rank, Device: device}, &p)
						waves(&p, func(number int, w *Wave) {
							for _, s := range w.Steps {
								side, m, span := sent, message{rank, s.Peer, number, s.Part}, s.From
								if s.Action == Recv {
									side, m, span = received, message{s.Peer, rank, number, s.Part}, s.To
								} else if s.Action != Send {
									continue
								}
								_, twice := side[m]
								if side[m] = span.Bytes; twice || span.Space == Scratch && span.Offset+span.Bytes > w.Scratch ||
									device && span.Space != Scratch && atlas.Host(s.Peer) != atlas.Host(rank) {
									t.Fatalf("%s of %d: %+v is repeated, or out of the network's reach: %+v", kind, bytes, m, span)
								}
							}
						})
					}
					require.Equal(t, sent, received, "%s of %d on %d hosts", kind, bytes, len(atlas.Hosts))
				}
			}
		}
	}
}

// costs returns the peers on other hosts that a rank talks to, and its scratch memory.
func costs(atlas *Atlas, kind plan.Kind, bytes uint64) (peers int, scratch uint64) {
	var p Plan
	var lanes [MaxLanes]uint64
	far := map[int]bool{}
	atlas.Plan(Request{Kind: kind, Bytes: bytes, Device: true}, &p)
	waves(&p, func(number int, w *Wave) {
		lane := max(number, 0) % p.Lanes
		lanes[lane] = max(lanes[lane], w.Scratch)
		for _, s := range w.Steps {
			if s.Action <= Recv && atlas.Host(s.Peer) != 0 {
				far[s.Peer] = true
			}
		}
	})
	for _, bytes := range lanes {
		scratch += bytes
	}
	return len(far), scratch
}

// With -v this prints the table of docs/performance.md.
func TestGrowth(t *testing.T) {
	for _, hosts := range []int{2, 8, 32, 128} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		atlas := even(hosts, 8)
		runtime.ReadMemStats(&after)
		line := fmt.Sprintf("%4d ranks, atlas %3d KiB", atlas.Size(), (after.TotalAlloc-before.TotalAlloc)>>10)
		for _, c := range []struct {
			kind  plan.Kind
			bytes int
			peers int
		}{{plan.AllReduce, 1 << 10, 24}, {plan.AllReduce, 256 << 20, hosts - 1}, {plan.AllGather, 256 << 20 / atlas.Size(), hosts - 1}} {
			quickest := time.Hour
			for range 20 {
				began := time.Now()
				costs(atlas, c.kind, uint64(c.bytes))
				quickest = min(quickest, time.Since(began))
			}
			peers, scratch := costs(atlas, c.kind, uint64(c.bytes))
			require.LessOrEqual(t, peers, c.peers)
			require.LessOrEqual(t, scratch, uint64(32<<20))
			line += fmt.Sprintf(" | %s %d: %v, %d peers, %d KiB", c.kind, c.bytes, quickest, peers, scratch>>10)
		}
		t.Log(line)
	}
}
