package verify

import (
	"slices"

	"dfccl/gocore/plan"
)

// checkEnded follows the blocked seats to one that is on a cycle or waits for an ended seat.
func (m *model) checkEnded() *Flaw {
	at := slices.IndexFunc(m.seats, func(s seat) bool { return !s.ended() })
	if at < 0 {
		return nil
	}
	for visited := uint64(0); ; {
		s := &m.seats[at]
		peer, _ := m.blocker(s)
		if m.seats[peer].ended() {
			return s.flaw("waits forever for seat %d, which has ended", peer)
		}
		if visited |= 1 << at; visited>>peer&1 != 0 {
			return s.flaw("waits forever, in a cycle, for %s", m.seats[peer].position)
		}
		at = peer
	}
}

func (m *model) checkResults() *Flaw {
	for i := range m.seats {
		if flaw := m.seats[i].checkResult(); flaw != nil {
			return flaw
		}
	}
	return nil
}

// checkResult walks the output's chunks, which must tile it, beside the specification.
func (s *seat) checkResult() *Flaw {
	out, rounds, runs := &s.buffers[plan.Output], int(s.pass.Rounds), s.result
	var done, runStart uint64
	for i := range out.locations[:out.pieces*rounds] {
		l, o := &out.locations[i], plan.Operand{Space: plan.Output, Index: uint8(i / rounds)}
		offset, bytes := s.span(o, i%rounds)
		if bytes == 0 {
			continue
		}
		if offset != done || done == out.bytes {
			break
		}
		for runStart+runs[0].bytes <= done {
			runStart, runs = runStart+runs[0].bytes, runs[1:]
		}
		into := done - runStart
		want := value{runs[0].origin, runs[0].offset + into, min(bytes, runs[0].bytes-into)}
		if l.value != want {
			at := position{s.seat, -1, i % rounds}
			if l.written.time != 0 {
				at = l.written.position()
			}
			return at.flaw("leaves %s in %s, in place of %s", l.value, describe(o), want)
		}
		done += want.bytes
	}
	if done != out.bytes {
		return position{s.seat, -1, -1}.flaw("has no chunk for byte %d of its output", done)
	}
	return nil
}

// checkPackets: a packet that nobody waits for could land after its credit's next use.
func (m *model) checkPackets() *Flaw {
	if m.way != Eager || !m.op.Packets {
		return nil
	}
	for i := range m.shared {
		if l := &m.shared[i]; l.written.time != 0 && len(l.reads) == 0 {
			return l.written.position().flaw("sends packets that seat %d never reads", i/m.cells/len(m.seats))
		}
	}
	return nil
}

// checkSignals: a signal that nobody waits for could land on top of one from the next turn.
func (m *model) checkSignals() *Flaw {
	for i, c := range m.channels {
		if c.awaited < len(c.signals) {
			return c.signals[c.awaited].from.flaw("sends a signal that seat %d can end without", i/len(m.seats))
		}
	}
	return nil
}

// checkTurn: the next turn starts once the holders have ended, wherever the other seats are.
func (m *model) checkTurn() *Flaw {
	for i := range m.seats {
		last := m.seats[i].inTurn
		covers := func(s seat) bool { return m.op.holdsStaging(s.seat) && s.clock[i] >= last.time }
		if !m.op.holdsStaging(i) && !slices.ContainsFunc(m.seats, covers) {
			return last.position().flaw("may still use the staging or wait when the turn is over")
		}
	}
	return nil
}

// checkBuffers: a seat's program has its buffers back as soon as the seat has ended.
func (m *model) checkBuffers() *Flaw {
	for i := range m.seats {
		for owner, use := range m.seats[i].lastUse {
			if use.time != 0 && m.seats[owner].clock[i] < use.time {
				return use.position().flaw("may still use a buffer of seat %d when that has ended", owner)
			}
		}
	}
	return nil
}
