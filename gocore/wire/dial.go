package wire

import (
	"crypto/rand"
	"errors"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

const (
	dialLimit    = 1500 * time.Millisecond // For the other kernel to answer. Its process may take any time.
	firstPause   = 500 * time.Microsecond
	longestPause = 500 * time.Millisecond
)

var (
	errSilent   = errors.New("no answer")
	errNoSource = errors.New("this host has lost its address")
	errNotMe    = errors.New("another process has its port")
	errUnknown  = errors.New("it does not know this process's card")
	errCrossed  = errors.New("both sides dialled at once")
	errForged   = errors.New("the answer does not prove the secret")
)

// Lanes start on different routes, and a link that gets no answer tries the next.
func (l *link) route() *route {
	return &l.peer.routes[(max(l.index-1, 0)+l.detours)%len(l.peer.routes)]
}

func (l *link) dial() {
	n, r := l.peer.node, l.route()
	if n.now() < l.retryAt {
		n.alarm(l.retryAt)
		return
	}
	s, err := n.newSocket(r.to.Addr(), connecting)
	if err != nil {
		l.broke(err)
		return
	}
	l.socket, s.link = s, l
	rand.Read(s.nonces.dialer[:])
	if r.from.IsValid() {
		_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
		// The same error from connect means that ports are scarce.
		if err = unix.Bind(s.fd, sockaddr(netip.AddrPortFrom(r.from, 0))); errors.Is(err, unix.EADDRNOTAVAIL) {
			err = errNoSource
		}
	}
	if err == nil {
		err = unix.Connect(s.fd, sockaddr(r.to))
	}
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		l.broke(err)
		return
	}
	l.introduce()
}

// introduce is the dialer's side of the handshake.
func (l *link) introduce() {
	if err := l.nextGreeting(); err != nil {
		l.broke(err)
	}
}

func (l *link) nextGreeting() error {
	n, p, s := l.peer.node, l.peer, l.socket
	if s.stage == connecting {
		err := n.greet(s, stepHello, s.nonces.dialer)
		if errors.Is(err, unix.EAGAIN) {
			n.await(s, unix.EPOLLOUT)
			return nil
		}
		if err == nil {
			s.stage = wantChallenge
			n.await(s, unix.EPOLLIN)
		}
		return err
	}
	g, err := s.hear()
	if g == nil || err != nil {
		return err
	}
	if s.stage == wantChallenge {
		s.nonces.acceptor = g.Nonce
	}
	switch {
	case g.Step == stepNotMe:
		return errNotMe
	case g.Step == stepUnknown:
		return errUnknown
	case g.Step == stepProtocol:
		p.lose("runs another version of dfccl: it refused protocol %q", n.card.Protocol)
	case !s.signedBy(p):
		return errForged
	case g.Step == stepCrossed:
		return errCrossed
	case g.Step == stepGivenUp:
		p.lose("has given up on this process")
	case g.Step == stepChallenge && s.stage == wantChallenge:
		s.stage = wantWelcome
		return n.greet(s, stepProof, [16]byte{})
	case g.Step == stepWelcome && s.stage == wantWelcome:
		l.route().proven = true
		l.resume(g.Parsed)
	default:
		return errGarbage
	}
	return nil
}

// broke ends a connection or an attempt at one, and decides when to dial again.
func (l *link) broke(cause error) {
	n, p, r := l.peer.node, l.peer, l.route()
	wasUp, reached := l.up(), l.socket != nil && l.socket.stage != connecting
	n.discard(l.socket)
	l.socket = nil
	refused := errors.Is(cause, unix.ECONNREFUSED) || errors.Is(cause, errNotMe)
	switch {
	case wasUp:
		p.touch()
		return
	case refused && r.proven && l.index == 0:
		// Only the control link decides, since by now it has read the peer's last words.
		p.lose("is gone: its process has exited or closed (%v)", cause)
		return
	case scarce(cause):
		p.silence = 0 // No fault of the peer's.
	case !reached, refused, errors.Is(cause, errSilent), errors.Is(cause, errGarbage), errors.Is(cause, errForged):
		l.detours++
	default:
		p.silence = 0
	}
	// Patience counts pauses, not the clock, which also runs while either process is stopped.
	l.pause = min(max(2*l.pause, firstPause), longestPause)
	if l.waited += l.pause; errors.Is(cause, errSilent) {
		l.waited += dialLimit
	}
	l.cause, l.retryAt = cause, n.now()+l.pause
	n.alarm(l.retryAt)
	if l.waited > n.config.Patience && l.needed() {
		p.lose("could not be reached for %v: %v", n.config.Patience, cause)
	} else if l.waited > time.Second {
		n.complain(&p.complained, "still trying to reach host %s at %s: %v", p.card.Host, r.to, cause)
	}
}
