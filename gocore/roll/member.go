package roll

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"dfccl/gocore/rendezvous"
)

// stagger is how much later each of a host's addresses is tried than the one before.
const stagger = 50 * time.Millisecond

// A line is the outcome of dialling one address.
type line struct {
	address string
	conn    net.Conn
	*link
	err error
}

// attend is a member's Call.
func (c *caller) attend(ctx context.Context) ([][]byte, error) {
	var wait backoff
	for {
		hub, err := c.search(ctx)
		if err != nil {
			return nil, err
		}
		cards, err := c.await(ctx, hub)
		_ = hub.conn.Close()
		if _, again := errors.AsType[notYet](err); !again {
			return cards, err
		}
		if !pause(ctx, wait.next()) {
			return nil, c.neverArrived(ctx, "rank 0", err)
		}
	}
}

// search tries each address on its own schedule, so that one which swallows packets
// delays no other.
func (c *caller) search(ctx context.Context) (line, error) {
	var diallers sync.WaitGroup
	defer diallers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var wait backoff
	var clue error
	lines, busy := make(chan line), map[string]bool{}
	for round := time.After(0); ; {
		select {
		case <-ctx.Done():
			return line{}, c.neverArrived(ctx, "rank 0", clue)
		case l := <-lines:
			switch {
			case l.err == nil:
				return l, nil
			case errors.Is(l.err, errVersion):
				return line{}, faultf(rendezvous.ErrMismatch, "%v", l.err)
			case ctx.Err() == nil && !errors.Is(clue, errStranger):
				clue = l.err
			}
			delete(busy, l.address)
		case <-round:
			addresses, token, err := c.venue.find(ctx)
			if _, again := errors.AsType[notYet](err); err != nil && ctx.Err() == nil {
				if clue = err; !again {
					return line{}, fmt.Errorf("looking for rank 0 at %v: %w", c.desk, err)
				}
			}
			for i, address := range addresses {
				if busy[address] {
					continue
				}
				busy[address] = true
				diallers.Go(func() {
					if !pause(ctx, time.Duration(i)*stagger) {
						return
					}
					l := dial(ctx, address, c.pass(token))
					select {
					case lines <- l:
					case <-ctx.Done():
						l.hangUp()
					}
				})
			}
			round = time.After(wait.next())
		}
	}
}

// hubAnswers takes a quick look for another process that claims rank 0.
func (c *caller) hubAnswers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
	defer cancel()
	addresses, token, _ := c.venue.find(ctx)
	for _, address := range addresses {
		if l := dial(ctx, address, c.pass(token)); l.err == nil {
			l.hangUp()
			return true
		}
	}
	return false
}

func dial(ctx context.Context, address string, p pass) line {
	ctx, cancel := context.WithTimeout(ctx, handshakeTime)
	defer cancel()
	l := line{address: address}
	if l.conn, l.err = new(net.Dialer).DialContext(ctx, "tcp", address); l.err != nil {
		return l
	}
	stop := context.AfterFunc(ctx, func() { _ = l.conn.Close() })
	if l.link, l.err = p.answer(l.conn); !stop() {
		l.err = errors.New("no greeting")
	}
	if l.err != nil {
		l.hangUp()
		l.err = fmt.Errorf("%s: %w", address, l.err)
	}
	return l
}

func (l line) hangUp() {
	if l.conn != nil {
		_ = l.conn.Close()
	}
}

// await returns a notYet if the hub hung up without a word, as one does that is
// crowded by strays or whose call has just ended.
func (c *caller) await(ctx context.Context, hub line) (cards [][]byte, _ error) {
	defer context.AfterFunc(ctx, func() {
		_ = hub.conn.SetReadDeadline(time.Unix(1, 0))
		_ = hub.conn.SetWriteDeadline(time.Now().Add(lastWords))
	})()
	if err := hub.send(c.frame()); err != nil {
		return nil, notYet{err}
	}
	absent := "rank 0"
	for admitted := false; len(cards) < c.size; admitted = true {
		frame, err := hub.receive()
		switch {
		case err != nil && ctx.Err() != nil:
			err = c.neverArrived(ctx, absent, nil)
			_ = hub.send(farewell(c.rank, err))
			return nil, err
		case errors.Is(err, errForged) && !admitted:
			return nil, faultf(rendezvous.ErrMismatch, "ranks 0 and %d disagree on the secret (DFCCL_SECRET)", c.rank)
		case err != nil && !admitted:
			return nil, notYet{err}
		case err == nil && frame[0] == kindAbsent:
			absent = string(frame[1:])
		case err == nil && frame[0] == kindCards:
			absent = "rank 0's answer"
			if cards, err = unpackCards(cards, c.size, frame[1:]); err != nil {
				return nil, failure(0, nil, err)
			}
		default:
			return nil, failure(0, frame, err)
		}
	}
	return cards, nil
}
