package comm

import (
	"slices"
	"time"

	"dfccl/gocore/task"
	"dfccl/gocore/waits"
)

// Census is what a program can tell of itself. It is a dfccl_census.
type Census struct {
	// Threads holds every thread that could call the library, or nothing if that is not known.
	Threads []int
	// Sync says that its only thread is blocked in CUDA, on Stream or on all of Stream.Device.
	Sync   Sync
	Stream task.Stream
	// Interrupted says that the user has asked to stop, and no thread has been free to hear it.
	Interrupted bool
}

// Sync is a dfccl_sync.
type Sync int

// The kinds of Sync.
const (
	NoSync Sync = iota
	StreamSync
	DeviceSync
)

// censusPeriod is how long a wait lasts before the program is asked, and how often it is asked again.
const censusPeriod = 200 * time.Millisecond

// census is the program's latest answer. The program may be slow to give one, so a goroutine asks.
type census struct {
	Census
	during      uint64 // The spell in which it was asked.
	last        uint64 // The spell of the previous look.
	asking      bool
	asked       time.Time
	interrupted time.Time // Since when every answer has said so.
}

// spell returns a fingerprint that stays the same while none of the program's waits changes and no callback runs.
func (p *Process) spell(v *view) uint64 {
	if !v.calm {
		return 0
	}
	words := []uint64{v.called}
	for _, op := range slices.Concat(v.threads, v.holds) {
		words = append(words, uint64(op.thread), uint64(op.node), uint64(op.streams.Holds.Handle))
	}
	for _, s := range p.syncs {
		words = append(words, uint64(s.node))
	}
	return fingerprint(words)
}

// takeCensus asks if it is time, and reports whether the answer at hand was given during the present spell.
func (p *Process) takeCensus(v *view, during uint64) bool {
	stalled := slices.ContainsFunc(slices.Concat(v.threads, v.holds), func(op *standing) bool {
		return v.now.Sub(op.since) >= censusPeriod
	})
	if !stalled || slices.ContainsFunc(p.comms, func(c *Comm) bool { return c.census == nil }) {
		p.census.interrupted = time.Time{}
		return false
	}
	if ask := p.comms[0].census; !p.census.asking && v.now.Sub(p.census.asked) >= censusPeriod {
		p.census.asking, p.census.asked = true, v.now
		go func() {
			answer := ask()
			p.mu.Lock()
			defer p.mu.Unlock()
			if !answer.Interrupted || !p.census.Interrupted || p.census.interrupted.IsZero() {
				p.census.interrupted = time.Now()
			}
			p.census.Census, p.census.during, p.census.asking = answer, during, false
		}()
	}
	return p.census.during == during
}

// ignoresInterrupt reports whether the program has been unable to hear an interrupt for a while.
func (c *census) ignoresInterrupt() bool {
	return c.Interrupted && !c.interrupted.IsZero() && c.asked.Sub(c.interrupted) >= time.Second
}

// certainNeeds returns the needs of the next submission that hold because no thread is free to make it.
func (p *Process) certainNeeds(v *view) (needs waits.Graph) {
	spell := p.spell(v)
	answered, steady := p.takeCensus(v, spell), spell == p.census.last
	// A look is no snapshot. It has missed nothing only if the threads were blocked before it began.
	if p.census.last = spell; !v.calm || !steady {
		return nil
	}
	var threads []int
	var steps []waits.Step
	for _, op := range v.threads {
		threads, steps = append(threads, op.thread), append(steps, op.step("waits in"))
	}
	for _, s := range p.syncs {
		threads, steps = append(threads, s.thread), append(steps, waits.Step{Node: s.node})
	}
	blocked := func(on ...waits.Step) {
		for _, op := range v.callbacks {
			on = append(on, op.step("has a callback waiting for"))
		}
		needs = append(needs, waits.Need{Until: on, Grade: waits.Certain})
	}
	isFree := func(thread int) bool { return !slices.Contains(threads, thread) }
	switch answer := &p.census.Census; {
	case len(steps) > 0 && !slices.ContainsFunc(p.comms, func(c *Comm) bool { return !c.singleThreaded }):
		blocked(steps...)
	case !answered || len(answer.Threads) == 0:
	case !slices.ContainsFunc(answer.Threads, isFree):
		blocked(steps...)
	case len(answer.Threads) == 1 && len(steps) == 0 && answer.Sync != NoSync:
		for _, op := range v.holds {
			held := op.streams.Holds
			if op.streams.HeldAt != 0 && (held == answer.Stream || answer.Sync == DeviceSync && held.Device == answer.Stream.Device) {
				blocked(op.step("is synchronising with a stream that waits in"))
			}
		}
	}
	return needs
}
