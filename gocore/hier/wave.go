package hier

// Space is a kind of memory that a step can name.
type Space uint8

// The spaces. Scratch is host memory that one lane of one rank has to itself.
const (
	Input Space = iota
	Output
	Scratch
)

// Span is a range of bytes.
type Span struct {
	Space         Space
	Offset, Bytes uint64
}

// part returns as much of a range within s as there is.
func (s Span) part(offset, bytes uint64) Span {
	offset = min(offset, s.Bytes)
	return Span{s.Space, s.Offset + offset, min(bytes, s.Bytes-offset)}
}

// Action is what a step does.
type Action uint8

const (
	// Send gives From to Peer, on any host.
	Send Action = iota
	// Recv takes To from Peer.
	Recv
	// Copy copies From to To.
	Copy
	// Fold reduces the wave's Sources, one per host, into To.
	Fold
	// Reduce reduces From of all this host's ranks into To of Peer.
	Reduce
	// Broadcast copies From of Peer to To of all this host's ranks.
	Broadcast
	// Barrier waits for this host's ranks.
	Barrier
	// Declare stores in To how many bytes this rank has for Peer.
	Declare
	// Expect compares what Peer declared, in From, with what this rank has room for.
	Expect
)

// Step is one instruction. Steps of different ranks pair up by wave and Part.
type Step struct {
	Action Action
	// Waits is set if the step begins only once all before it have ended.
	Waits    bool
	Part     uint32
	Peer     int
	From, To Span
}

// PartBits bounds Step.Part.
const PartBits = 21

// Wave is one rank's steps in one wave.
type Wave struct {
	Steps   []Step
	Sources []Span
	Scratch uint64 // Bytes.
	waits   bool
}

func (w *Wave) add(s Step) {
	s.Waits, w.waits = w.waits, false
	w.Steps = append(w.Steps, s)
}

func (w *Wave) then() { w.waits = true }

func (w *Wave) take(bytes uint64) Span {
	s := Span{Scratch, w.Scratch, bytes}
	w.Scratch += roundUp(bytes, grain)
	return s
}

func (w *Wave) send(to int, part uint32, from Span) {
	if from.Bytes > 0 {
		w.add(Step{Action: Send, Peer: to, Part: part, From: from})
	}
}

func (w *Wave) recv(from int, part uint32, to Span) {
	if to.Bytes > 0 {
		w.add(Step{Action: Recv, Peer: from, Part: part, To: to})
	}
}

func (w *Wave) copy(from, to Span) {
	if from != to && to.Bytes > 0 {
		w.add(Step{Action: Copy, From: from, To: to})
	}
}

// grain is a multiple of any element, and of a cache line.
const grain = 64

func divUp(a, b uint64) uint64   { return (a + b - 1) / b }
func roundUp(a, b uint64) uint64 { return divUp(a, b) * b }
