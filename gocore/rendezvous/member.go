package rendezvous

import (
	"context"
	"errors"
	"io"
	"time"
)

// attend is a member's Join.
func (m *Meeting) attend(ctx context.Context, place *endpoint, version string) error {
	const firstRetry, slowestRetry = 200 * time.Microsecond, 20 * time.Millisecond
	start := time.Now()
	for {
		conn, err := place.dial()
		if err != nil {
			return err
		}
		if conn != nil {
			if final, err := m.greet(ctx, m.attach(conn, 0), place.addr, version); final {
				return err
			}
			_ = conn.Close()
			m.links = nil
		}
		// Polling costs a late hub at most a sixteenth of the time that it was late.
		if !pause(ctx, min(firstRetry+time.Since(start)/16, slowestRetry)) {
			return neverArrived(ctx, place.addr, []byte{0})
		}
	}
}

// greet waits for the welcome. It is not final if the listener hung up without a
// word, as one does that belongs to an earlier meeting or is crowded by strays.
func (m *Meeting) greet(ctx context.Context, hub *link, addr Address, version string) (final bool, err error) {
	hello := message{kindHello, byte(m.rank), Offer{Data: append([]byte{byte(m.size)}, version...)}}
	if err := hub.send(ctx, hello); err != nil {
		return true, err
	}
	absent, admitted := []byte{0}, false
	for {
		select {
		case <-ctx.Done():
			return true, neverArrived(ctx, addr, absent)
		case e := <-m.inbox:
			switch {
			case e.kind == kindWelcome:
				return true, nil
			case e.kind == kindAbsent:
				absent, admitted = e.Data, true
			case errors.Is(e.err, io.EOF) && !admitted:
				return false, nil
			default:
				return true, e.failure()
			}
		}
	}
}

// trade is a member's Exchange. It fills in the offers of the other ranks, which
// come in rank order.
func (m *Meeting) trade(ctx context.Context, offers []Offer) error {
	hub := m.links[0]
	if err := hub.send(ctx, message{kindOffer, byte(m.rank), offers[m.rank]}); err != nil {
		return err
	}
	for rank := range offers {
		if rank == m.rank {
			continue
		}
		var err error
		if offers[rank], err = m.awaitOffer(ctx, rank); err != nil {
			return err
		}
	}
	return hub.send(ctx, message{kind: kindReceipt})
}

func (m *Meeting) awaitOffer(ctx context.Context, rank int) (Offer, error) {
	absent := []byte{0}
	for {
		select {
		case <-ctx.Done():
			return Offer{}, stillWaiting(ctx, absent...)
		case e := <-m.inbox:
			switch {
			case e.kind == kindOffer && int(e.arg) == rank:
				return e.Offer, nil
			case e.kind == kindAbsent:
				absent = e.Data
			default:
				return Offer{}, e.failure()
			}
		}
	}
}
