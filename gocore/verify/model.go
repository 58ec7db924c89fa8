package verify

import (
	"slices"

	"dfccl/gocore/plan"
)

// model is one symbolic run of one pass.
type model struct {
	op    *Operation
	way   Way
	seats []seat
	cells int
	// shared is the staging, by [seat][cell][half], or the inboxes, by [receiver][sender][cell].
	shared   []location
	channels []channel // By [receiver][sender].
}

type seat struct {
	position
	plan      *plan.Plan
	pass      plan.Pass // With all the lanes' chunks as one.
	iteration uint32
	// clock is, for each seat, how many of its steps are sure to come before this seat's next.
	clock   []uint32
	buffers [2]buffer // By plan.Space.
	result  []value
	// inTurn is the seat's last use of staging or of a signal word, which the next turn overwrites.
	inTurn access
	// lastUse is, for each seat, this one's last access to that seat's buffers.
	lastUse [plan.MaxDirectSeats]access
}

type signal struct {
	from  position
	count uint32
	clock []uint32
}

// channel is the history of one signal word.
type channel struct {
	signals []*signal
	awaited int        // Leading signals that the receiver is sure to have seen.
	room    [6]*signal // Spares a short history its allocations.
}

// lastSignal is above every count of iterations.
const lastSignal = ^uint32(0)

func newModel(op *Operation, way Way, inPlace bool) *model {
	n := len(op.Plans)
	m := &model{op: op, way: way, seats: make([]seat, n), cells: int(passOf(&op.Plans[0], way).Program.Cells)}
	if way == Eager {
		m.shared = make([]location, n*n*m.cells)
	} else {
		m.shared, m.channels = make([]location, n*m.cells*2), make([]channel, n*n)
	}
	for i := range m.seats {
		s := &m.seats[i]
		s.seat, s.plan, s.clock, s.result = i, &op.Plans[i], make([]uint32, n), op.result(i)
		s.pass = *passOf(s.plan, way)
		s.pass.Chunk *= uint32(s.pass.Lanes)
		s.layOut(op, inPlace)
	}
	return m
}

func (s *seat) ended() bool { return s.iteration == s.pass.Rounds+uint32(s.pass.Program.Tail) }

func (m *model) prove() *Flaw {
	// No seat passes its early steps before it has every header.
	for i := range m.seats {
		if s := &m.seats[i]; m.way == Eager {
			if _, flaw := m.runSteps(s, s.pass.Program.Early); flaw != nil {
				return flaw
			}
		}
	}
	for moved := true; moved; {
		moved = false
		for i := range m.seats {
			s := &m.seats[i]
			before := s.clock[i]
			if flaw := m.runSeat(s); flaw != nil {
				return flaw
			}
			moved = moved || s.clock[i] != before
		}
	}
	for _, check := range []func() *Flaw{m.checkEnded, m.checkResults, m.checkPackets, m.checkSignals, m.checkTurn, m.checkBuffers} {
		if flaw := check(); flaw != nil {
			return flaw
		}
	}
	return nil
}

// runSeat goes on until the seat ends or blocks.
func (m *model) runSeat(s *seat) *Flaw {
	for ; !s.ended(); s.iteration, s.step = s.iteration+1, 0 {
		if blocked, flaw := m.runSteps(s, s.pass.Program.Length); blocked || flaw != nil {
			return flaw
		}
	}
	return nil
}

func (m *model) runSteps(s *seat, end uint8) (blocked bool, flaw *Flaw) {
	for ; s.step < int(end); s.step++ {
		step := &s.pass.Program.Steps[s.step]
		round, last, runs := step.Round(s.iteration, s.pass.Rounds)
		if !runs {
			continue
		}
		s.round = int(round)
		if _, blocked := m.blocker(s); blocked {
			return true, nil
		}
		s.clock[s.seat]++
		switch step.Action {
		case plan.Copy:
			flaw = m.copy(s, s.pass.Program.OperandsOf(step))
		case plan.Reduce:
			flaw = m.reduce(s, s.pass.Program.OperandsOf(step))
		case plan.Spread:
			flaw = m.spread(s, s.pass.Program.OperandsOf(step))
		case plan.Signal:
			flaw = m.signal(s, step, count(s.iteration+1, last))
		case plan.Wait:
			m.wait(s, step, count(s.iteration, last))
		}
		if flaw != nil {
			return false, flaw
		}
	}
	return false, nil
}

func count(iterations uint32, last bool) uint32 {
	if last {
		return lastSignal
	}
	return iterations
}

func (m *model) channel(from, to int) *channel { return &m.channels[to*len(m.seats)+from] }

// earliest returns the index of the first signal that satisfies a wait, or -1.
func (c *channel) earliest(count uint32) int {
	return slices.IndexFunc(c.signals, func(s *signal) bool { return s.count >= count })
}

// blocker returns a seat that has yet to send what the current step waits for.
func (m *model) blocker(s *seat) (peer int, blocked bool) {
	step := &s.pass.Program.Steps[s.step]
	switch {
	case step.Action == plan.Wait:
		_, last, _ := step.Round(s.iteration, s.pass.Rounds)
		for peer := range step.Seats() {
			if m.channel(peer, s.seat).earliest(count(s.iteration, last)) < 0 {
				return peer, true
			}
		}
	case m.way == Eager && m.op.Packets:
		return m.missingPacket(s, step)
	}
	return 0, false
}

func (m *model) signal(s *seat, step *plan.Step, count uint32) *Flaw {
	sent := &signal{s.position, count, slices.Clone(s.clock)}
	for peer := range step.Seats() {
		c := m.channel(s.seat, peer)
		if len(c.signals) > 0 && c.signals[len(c.signals)-1].count > count {
			return s.flaw("takes back its last signal to seat %d", peer)
		}
		if c.signals == nil {
			c.signals = c.room[:0]
		}
		c.signals = append(c.signals, sent)
	}
	return nil
}

func (m *model) wait(s *seat, step *plan.Step, count uint32) {
	for peer := range step.Seats() {
		c := m.channel(peer, s.seat)
		index := c.earliest(count)
		c.awaited = max(c.awaited, index+1)
		for i, time := range c.signals[index].clock {
			if time > s.clock[i] {
				s.clock[i] = time
			}
		}
	}
	// A direct lane's signals land before the next turn's, which also satisfy the wait.
	if m.way != Direct {
		s.inTurn = s.access(0)
	}
}
