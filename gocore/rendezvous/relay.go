package rendezvous

import (
	"context"
	"slices"
	"time"
)

const (
	// After arrivals pause for this long, the hub says who is absent, so that a member
	// whose own context ends can name them. A prompt meeting sends no such message.
	lullTime = 5 * time.Millisecond

	// The kernel caps a user's descriptors in flight at the sender's RLIMIT_NOFILE,
	// often 1024, and a full exchange moves 16,000. The hub sends this many at a time.
	maxInFlight = MaxSize * MaxFiles
)

// relay is the hub's Exchange. It fills in the members' offers and hands them out.
func (m *Meeting) relay(ctx context.Context, offers []Offer) error {
	if err := m.collect(ctx, offers); err != nil {
		return err
	}
	files := 0
	for _, offer := range offers {
		files += len(offer.Files)
	}
	for batch := range slices.Chunk(m.links, maxInFlight/max(files, 1)) {
		if err := m.deliver(ctx, batch, offers); err != nil {
			return err
		}
	}
	return nil
}

func (m *Meeting) collect(ctx context.Context, offers []Offer) error {
	absent := m.members()
	for len(absent) > 0 {
		e, err := m.nextEvent(ctx, absent)
		switch {
		case err != nil:
			return err
		case e.from.rank == unidentified:
			e.close()
		case e.kind == kindOffer && slices.Contains(absent, byte(e.from.rank)):
			offers[e.from.rank] = e.Offer
			absent = without(absent, e.from.rank)
		default:
			return e.failure()
		}
	}
	return nil
}

func (m *Meeting) nextEvent(ctx context.Context, absent []byte) (event, error) {
	if len(m.backlog) > 0 {
		e := m.backlog[0]
		m.backlog = m.backlog[1:]
		return e, nil
	}
	lull := time.After(lullTime)
	for {
		select {
		case e := <-m.inbox:
			return e, nil
		case <-lull:
			if err := m.announce(ctx, absent); err != nil {
				return event{}, err
			}
		case <-ctx.Done():
			return event{}, stillWaiting(ctx, absent...)
		}
	}
}

// deliver returns when every member in batch has taken the offers.
func (m *Meeting) deliver(ctx context.Context, batch []*link, offers []Offer) error {
	var unconfirmed []byte
	for _, l := range batch {
		unconfirmed = append(unconfirmed, byte(l.rank))
		for rank, offer := range offers {
			if rank == l.rank {
				continue
			}
			if err := l.send(ctx, message{kindOffer, byte(rank), offer}); err != nil {
				return err
			}
		}
	}
	// A member of this batch may have failed while an earlier batch was served.
	for i, e := range m.backlog {
		if slices.Contains(batch, e.from) {
			m.backlog = slices.Delete(m.backlog, i, i+1)
			return e.failure()
		}
	}
	for len(unconfirmed) > 0 {
		select {
		case e := <-m.inbox:
			switch {
			case !slices.Contains(unconfirmed, byte(e.from.rank)):
				// A member that has its offers is free to go on, fail or leave.
				m.backlog = append(m.backlog, e)
			case e.kind == kindReceipt:
				unconfirmed = without(unconfirmed, e.from.rank)
			default:
				return e.failure()
			}
		case <-ctx.Done():
			return stillWaiting(ctx, unconfirmed...)
		}
	}
	return nil
}

// announce tells the members that are waiting whom they wait for.
func (m *Meeting) announce(ctx context.Context, absent []byte) error {
	for _, l := range m.links {
		if l.rank == unidentified || slices.Contains(absent, byte(l.rank)) {
			continue
		}
		if err := l.send(ctx, message{kind: kindAbsent, Data: absent}); err != nil {
			return err
		}
	}
	return nil
}

func (m *Meeting) members() []byte {
	ranks := make([]byte, m.size-1)
	for i := range ranks {
		ranks[i] = byte(i + 1)
	}
	return ranks
}

func without(ranks []byte, rank int) []byte {
	return slices.DeleteFunc(ranks, func(r byte) bool { return int(r) == rank })
}
