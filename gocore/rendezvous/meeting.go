package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// MaxSize is the most ranks that can meet.
const MaxSize = 64

var errClosed = errors.New("the meeting is closed")

// A Meeting is one rank's connection to the others. It serves one goroutine at a
// time: to interrupt a call, end its context. Its first failure is final, and is
// passed on to the other ranks.
type Meeting struct {
	rank, size int
	links      []*link // Every open link: on a member, only the one to the hub.
	err        error

	inbox   chan event // Unbuffered, so every file in it has an owner.
	backlog []event    // What the hub set aside for the next exchange.
	done    chan struct{}
	readers sync.WaitGroup
}

// Join returns when all size ranks have called it with the same address and
// version. By then the address is free for another meeting. The caller must Close
// the result.
func Join(ctx context.Context, addr Address, rank, size int, version string) (*Meeting, error) {
	if size < 1 || size > MaxSize {
		return nil, fmt.Errorf("size %d is not between 1 and %d", size, MaxSize)
	}
	if rank < 0 || rank >= size {
		return nil, fmt.Errorf("rank %d is not between 0 and %d", rank, size-1)
	}
	if len(version) >= MaxData {
		return nil, fmt.Errorf("a version of %d bytes is too long", len(version))
	}
	m := &Meeting{rank: rank, size: size, inbox: make(chan event), done: make(chan struct{})}
	if size == 1 {
		return m, nil
	}
	place, err := addr.open()
	if err != nil {
		return nil, err
	}
	defer place.close()
	if rank == 0 {
		err = m.host(ctx, place, version)
	} else {
		err = m.attend(ctx, place, version)
	}
	if err != nil {
		m.Fail(err)
		return nil, err
	}
	return m, nil
}

// Exchange gives mine to every rank and returns all offers by rank, this rank's
// included. Every returned file is a new close-on-exec descriptor that the caller
// must close; those in mine stay the caller's too.
func (m *Meeting) Exchange(ctx context.Context, mine Offer) ([]Offer, error) {
	if m.err != nil {
		return nil, m.err
	}
	offers := make([]Offer, m.size)
	var err error
	if offers[m.rank], err = mine.clone(); err == nil {
		if m.rank == 0 {
			err = m.relay(ctx, offers)
		} else {
			err = m.trade(ctx, offers)
		}
	}
	if err != nil {
		for _, offer := range offers {
			offer.close()
		}
		m.Fail(err)
		return nil, err
	}
	return offers, nil
}

// Fail ends the meeting. The other ranks' Exchange returns "rank N: cause", once
// rank 0 is in its own. Fail does nothing if the meeting has ended.
func (m *Meeting) Fail(cause error) {
	if m.err != nil {
		return
	}
	if cause == nil {
		cause = errors.New("gave up")
	}
	var news *fault
	if !errors.As(cause, &news) || news.text != cause.Error() {
		news = faultf(ErrPeer, "rank %d: %v", m.rank, cause)
	}
	for _, l := range m.links {
		if l.rank == unidentified {
			continue
		}
		// Only a frozen peer's socket stays full. It will see a hang-up.
		ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
		_ = l.send(ctx, news.message())
		cancel()
	}
	m.end(cause)
}

// Close may be repeated. It does not disturb ranks that are still finishing an
// Exchange which has returned here.
func (m *Meeting) Close() error {
	if m.err == nil {
		m.end(errClosed)
	}
	return nil
}

func (m *Meeting) end(cause error) {
	m.err = cause
	close(m.done)
	for _, l := range m.links {
		_ = l.conn.Close()
	}
	m.readers.Wait()
	for _, e := range m.backlog {
		e.close()
	}
	m.links, m.backlog = nil, nil
}

// attach takes over conn, and feeds the inbox from it until it or the meeting ends.
func (m *Meeting) attach(conn *net.UnixConn, rank int) *link {
	l := &link{conn: conn, rank: rank}
	m.links = append(m.links, l)
	m.readers.Go(func() {
		buf := make([]byte, headerSize+MaxData)
		for {
			msg, err := l.receive(buf)
			select {
			case m.inbox <- event{l, msg, err}:
			case <-m.done:
				msg.close()
				return
			}
			if err != nil {
				return
			}
		}
	})
	return l
}
