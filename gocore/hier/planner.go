package hier

import "dfccl/gocore/plan"

// Request is one rank's operation, as far as planning goes.
type Request struct {
	plan.Request
	Rank int
	Peer int // The other end of a send or a receive.
	// Device is set if the input and the output are on a GPU, out of the network's reach.
	Device bool
	// Scales is set if a reduction changes even a lone input.
	Scales  bool
	InPlace bool
}

// Prelude is the wave in which the ranks meet. No other begins on a rank before that has ended.
const Prelude = -1

// MaxLanes bounds a plan's lanes.
const MaxLanes = 16

// Plan is one rank's work in one operation. Lane l runs the waves l, l+Lanes and so on.
type Plan struct {
	Waves, Lanes int
	// Meets is set if there is a Prelude. Without one, a collective's every wave needs every rank.
	Meets bool

	Request
	*Atlas
	segment uint64 // Of each piece, in a wave.
	sliced  bool   // The hosts share the work of a wave.
}

// A model of the network, in nanoseconds.
const (
	hop        = 15_000
	perMessage = 3_000
	perByte    = 0.4
	// radix is how many hosts meet in one round of a latency-optimal exchange.
	radix = 4
)

// Plan fits the algorithms to a request. Ranks that agree on it get plans that fit together.
func (a *Atlas) Plan(r Request, p *Plan) {
	*p = Plan{Request: r, Atlas: a, Lanes: min(max(4, 2*a.widest), MaxLanes)}
	hosts := uint64(len(a.Hosts))
	// A step on a GPU costs about as much as a hop.
	least, most := uint64(128<<10), uint64(512<<10)
	if r.Device {
		least, most = 2*least, 2*most
	}
	const leastMessage = 32 << 10
	turns, longest := 1, r.Bytes
	switch r.Kind {
	case plan.AllReduce, plan.ReduceTo, plan.Broadcast:
		p.segment = min(max(r.Bytes/uint64(p.Lanes), least), max(most, leastMessage*hosts))
		p.sliced = p.slicingPays(min(r.Bytes, p.segment))
	case plan.AllGather, plan.ReduceScatter:
		turns, p.segment = a.widest, max(most/(hosts-1), leastMessage)
	case plan.Send, plan.Recv:
		if p.segment = most; a.host[r.Rank] == a.host[r.Peer] {
			p.segment = max(r.Bytes, 1)
		}
	default:
		p.segment = max(2*most/uint64(a.Size()), leastMessage)
		for _, extent := range r.Extents {
			longest = max(longest, extent.Bytes)
		}
	}
	p.segment = roundUp(p.segment, grain)
	p.Waves = turns * int(divUp(longest, p.segment))
	p.Meets = !r.Kind.Paired() && (r.Kind != plan.AllReduce || p.Waves == 0)
}

// slicingPays weighs two hops, in which each host handles one slice, against passing whole segments.
func (p *Plan) slicingPays(bytes uint64) bool {
	others, rounds, messages := float64(len(p.Hosts)-1), 1.0, float64(len(p.Hosts)-1)
	if p.Kind == plan.AllReduce {
		for reach := radix; reach < len(p.Hosts); reach *= radix {
			rounds++
		}
		messages = min(messages, rounds*(radix-1))
	}
	whole := rounds*hop + messages*perMessage + others*float64(bytes)*perByte
	return 2*(hop+others*perMessage+float64(bytes)*perByte) < whole
}

// Wave writes this rank's steps into w, whose memory it reuses.
func (p *Plan) Wave(number int, w *Wave) {
	*w = Wave{Steps: w.Steps[:0], Sources: w.Sources[:0]}
	a := author{Plan: p, Wave: w, here: p.host[p.Rank], turn: max(number, 0), at: uint64(number) * p.segment}
	switch {
	case number == Prelude:
		a.prelude()
	case p.Kind == plan.AllReduce:
		a.allReduce()
	case p.Kind == plan.ReduceTo:
		a.reduceTo()
	case p.Kind == plan.Broadcast:
		a.broadcast()
	case p.Kind == plan.AllGather || p.Kind == plan.ReduceScatter:
		a.turn, a.at = number%p.widest, uint64(number/p.widest)*p.segment
		if p.Kind == plan.AllGather {
			a.allGather()
		} else {
			a.reduceScatter()
		}
	default:
		a.transfers()
	}
}
