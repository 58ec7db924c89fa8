package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

const (
	// How long a doomed meeting stays open, so that later ranks learn the cause too.
	grace = time.Second
	// Past this many connections that have not said hello, the oldest is dropped.
	maxStrays = 2 * MaxSize
)

// A lobby is the hub's state while ranks arrive.
type lobby struct {
	*Meeting
	addr    Address
	version string
	absent  []byte
	doom    error // The first reason why the meeting cannot take place.
}

// host is the hub's Join. Members hear the outcome only after the listener has
// closed, so a rank that joins again at once cannot reach this meeting.
func (m *Meeting) host(ctx context.Context, place *endpoint, version string) error {
	listener, err := place.listen(ctx)
	if err != nil {
		return err
	}
	arrivals := make(chan *net.UnixConn)
	var acceptErr error
	go func() {
		defer close(arrivals)
		acceptErr = accept(listener, arrivals)
	}()
	hall := lobby{Meeting: m, addr: place.addr, version: version, absent: m.members()}
	err = hall.fill(ctx, arrivals)
	_ = listener.Close()
	for conn := range arrivals {
		_ = conn.Close()
	}
	if errors.Is(err, net.ErrClosed) {
		return fmt.Errorf("rendezvous %s: %w", place.addr, acceptErr)
	}
	if err != nil {
		return err
	}
	for _, stray := range hall.strays() {
		hall.drop(stray)
	}
	slices.SortFunc(m.links, func(a, b *link) int { return a.rank - b.rank })
	for _, l := range m.links {
		if err := l.send(ctx, message{kind: kindWelcome}); err != nil {
			return err
		}
	}
	return nil
}

func accept(listener *net.UnixListener, arrivals chan<- *net.UnixConn) error {
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return err
		}
		if checkPeerUser(conn) == nil {
			arrivals <- conn
		} else {
			_ = conn.Close()
		}
	}
}

// fill admits ranks until none is absent. It returns net.ErrClosed if arrivals ends.
func (h *lobby) fill(ctx context.Context, arrivals <-chan *net.UnixConn) error {
	var lull, graceOver <-chan time.Time
	for len(h.absent) > 0 {
		select {
		case conn, ok := <-arrivals:
			if !ok {
				return net.ErrClosed
			}
			if strays := h.strays(); len(strays) >= maxStrays {
				h.drop(strays[0])
			}
			h.attach(conn, unidentified)
		case e := <-h.inbox:
			switch {
			case e.from.rank != unidentified:
				h.condemn(e.failure())
			case e.kind == kindHello && len(e.Data) > 0 && slices.Contains(h.links, e.from):
				h.admit(ctx, e)
				lull = time.After(lullTime)
			default:
				e.close()
				h.drop(e.from)
			}
		case <-lull:
			h.condemn(h.announce(ctx, h.absent))
		case <-graceOver:
			return h.doom
		case <-ctx.Done():
			if h.doom != nil {
				return fmt.Errorf("%w; %w", h.doom, neverArrived(ctx, h.addr, h.absent))
			}
			return neverArrived(ctx, h.addr, h.absent)
		}
		if h.doom != nil && graceOver == nil {
			graceOver = time.After(grace)
		}
	}
	return h.doom
}

// admit identifies a link even if its hello dooms the meeting, so that it is told why.
func (h *lobby) admit(ctx context.Context, hello event) {
	rank, size, version := hello.arg, int(hello.Data[0]), string(hello.Data[1:])
	switch {
	case version != h.version:
		h.condemn(faultf(ErrMismatch, "ranks disagree on the version: rank 0 has %q and rank %d has %q",
			h.version, rank, version))
	case size != h.size:
		h.condemn(faultf(ErrMismatch, "ranks disagree on the size: rank 0 has %d and rank %d has %d",
			h.size, rank, size))
	case !slices.Contains(h.absent, rank):
		h.condemn(faultf(ErrMismatch, "two processes claim rank %d at rendezvous %s", rank, h.addr))
	}
	hello.from.rank = int(rank)
	h.absent = without(h.absent, int(rank))
	if len(h.absent) > 0 {
		h.condemn(hello.from.send(ctx, message{kind: kindAbsent, Data: h.absent}))
	}
}

// condemn ignores nil.
func (h *lobby) condemn(err error) {
	if h.doom == nil {
		h.doom = err
	}
}

// strays returns the links that have not said hello, oldest first.
func (h *lobby) strays() []*link {
	return slices.DeleteFunc(slices.Clone(h.links), func(l *link) bool { return l.rank != unidentified })
}

func (h *lobby) drop(stray *link) {
	_ = stray.conn.Close()
	h.links = slices.DeleteFunc(h.links, func(l *link) bool { return l == stray })
}
