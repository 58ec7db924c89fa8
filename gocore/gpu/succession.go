package gpu

import (
	"sync/atomic"

	"dfccl/gocore/match"
)

// longestSuccession bounds the blocking calls that one report stands for.
const longestSuccession = 32

// succession links blocking calls that follow each other on one stream. Once one has begun, the
// one before it has ended, so that one's kernel need not tell the host.
type succession struct {
	before       *entry // Stale unless it is pending with beforeTicket.
	beforeTicket uint64
	length       int
}

func (en *entry) blocks() bool { return en.work == nil && !en.Captured }

// succeed links an entry that is being published to the latest. Both must be of one team and
// one order, so that whatever waits for the host to see the first end also waits for the second.
func (e *Engine) succeed(en *entry) {
	last := e.latest
	e.latest, en.succession = en, succession{}
	if last != nil && last.streams.Ticket != 0 && last != en && last.streams.Ticket == e.launched.Load() && last.blocks() && en.blocks() && en.lead == nil &&
		last.team == en.team && last.InOrder == en.InOrder && last.streams.On == en.streams.On && last.length < longestSuccession {
		en.succession = succession{last, last.streams.Ticket, last.length + 1}
	}
}

// confirm follows the launch of the blocking call with a ticket.
func (e *Engine) confirm(s succession, ticket uint64) {
	if s.before != nil {
		atomic.StoreUint64(&e.mailbox.Succeeded[s.before.record][0], s.beforeTicket)
	}
	e.launched.Store(ticket)
}

// imply reports the ends of the calls before one that has begun, on their kernels' behalf.
// One that was queued always reports, and may have been abandoned.
func (en *entry) imply() {
	for en.before != nil {
		before := en.before
		if en.before = nil; before.streams.Ticket != en.beforeTicket {
			return
		}
		if en = before; !en.place().Reached(en.Slot.Tag, match.Queued) {
			en.place().State.Store(match.State(en.Slot.Tag, match.Done))
		}
	}
}
