package roll

import (
	"errors"
	"fmt"
	"net"
	"time"
)

// How long either side waits for the other's part of the handshake.
const handshakeTime = 10 * time.Second

// A guest is one connection to the hub. It has a goroutine that reads and, once
// admitted, one that writes, so that a stalled guest holds up no other.
type guest struct {
	conn net.Conn
	came time.Time
	link *link // Set before admission.
	news chan struct{}

	rank     int
	admitted bool
	served   bool // The writer's, until it ends.
}

func (g *guest) listen(h *hub) {
	said, err := g.hear(h.pass)
	if err != nil {
		h.post(func() {
			if h.drop(g); errors.Is(err, errForged) {
				h.clue = fmt.Errorf("%v was turned away: its secret differs", g.conn.RemoteAddr())
			}
		})
		return
	}
	h.post(func() { h.admit(g, said) })
	frame, err := g.link.receive()
	h.post(func() {
		if g.admitted {
			h.condemn(failure(g.rank, frame, err))
		}
	})
}

func (g *guest) hear(p pass) (_ hello, err error) {
	_ = g.conn.SetDeadline(time.Now().Add(handshakeTime))
	defer func() { _ = g.conn.SetDeadline(time.Time{}) }()
	if g.link, err = p.greet(g.conn); err != nil {
		return hello{}, err
	}
	frame, err := g.link.receive()
	if errors.Is(err, errForged) {
		_, _ = g.conn.Write(refusal)
	}
	if err != nil {
		return hello{}, err
	}
	return parseHello(frame)
}

func (g *guest) nudge() {
	select {
	case g.news <- struct{}{}:
	default:
	}
}

func (g *guest) inform(h *hub) {
	for {
		select {
		case <-g.news:
			if g.link.send(append([]byte{kindAbsent}, *h.roster.Load()...)) != nil {
				return
			}
		case <-h.over:
			for _, frame := range h.verdict {
				if g.link.send(frame) != nil {
					return
				}
			}
			g.served = true
			return
		}
	}
}
