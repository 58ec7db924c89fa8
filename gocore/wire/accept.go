package wire

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A stranger is an accepted socket that has not sent a signed hello. The oldest makes
// way for a new one, so strangers cannot keep a peer out.
const (
	maxStrangers  = 64
	strangerLimit = 5 * time.Second
)

func (n *Node) listen(address netip.Addr) error {
	s, err := n.newSocket(address, listening)
	if err != nil {
		return fmt.Errorf("listening on %s: %w", address, err)
	}
	n.listeners = append(n.listeners, s)
	if err = unix.Bind(s.fd, sockaddr(netip.AddrPortFrom(address, 0))); err == nil {
		err = unix.Listen(s.fd, 1<<16-1)
	}
	bound, nameErr := unix.Getsockname(s.fd)
	if err := errors.Join(err, nameErr); err != nil {
		return fmt.Errorf("listening on %s: %w", address, err)
	}
	n.card.Addresses = append(n.card.Addresses, addrPort(bound))
	return nil
}

func (n *Node) accept(listener *socket) {
	for range 16 {
		fd, from, err := unix.Accept4(listener.fd, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
		if errors.Is(err, unix.EAGAIN) {
			return
		}
		if scarce(err) {
			if len(n.strangers) == 0 {
				n.await(listener, 0) // Until the next tick.
				n.complain(&n.complained, "cannot accept connections, and will try again: %v", err)
				return
			}
			n.dismiss(n.strangers[0])
		}
		if err != nil {
			continue
		}
		s, err := n.register(fd, wantHello)
		if err != nil {
			continue
		}
		s.remote = addrPort(from).Addr()
		n.strangers = append(n.strangers, s)
		if n.answer(s); len(n.strangers) > maxStrangers {
			n.dismiss(n.strangers[0])
		}
	}
}

// scarce reports whether this host has run out of something.
func scarce(err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	return slices.Contains([]unix.Errno{unix.EMFILE, unix.ENFILE, unix.ENOBUFS, unix.ENOMEM, unix.ENOSPC, unix.EADDRNOTAVAIL}, errno)
}

// unlist takes an accepted socket from wherever it waits.
func (n *Node) unlist(s *socket) {
	if s.link != nil {
		s.link.caller = nil
	} else {
		n.strangers = slices.DeleteFunc(n.strangers, func(other *socket) bool { return other == s })
	}
}

func (n *Node) dismiss(s *socket) {
	if s != nil {
		n.unlist(s)
		n.discard(s)
	}
}

func (n *Node) refuse(s *socket, why step) {
	_ = n.greet(s, why, [16]byte{})
	n.dismiss(s)
}

// answer is the acceptor's side of the handshake.
func (n *Node) answer(s *socket) {
	switch g, err := s.hear(); {
	case err != nil:
		n.dismiss(s)
	case g == nil:
	case s.stage == wantHello && g.Step == stepHello:
		n.challenge(s, g)
	case s.stage == wantProof && g.Step == stepProof && s.signedBy(s.link.peer):
		n.welcome(s, g)
	default:
		n.dismiss(s)
	}
}

func (n *Node) challenge(s *socket, hello *greeting) {
	s.nonces.dialer = hello.Nonce
	switch p := n.peers[hello.From]; {
	case hello.To != n.card.ID:
		n.refuse(s, stepNotMe)
	case hello.Protocol != n.protocol:
		n.refuse(s, stepProtocol)
	case p == nil || hello.Link > maxLanes || !s.signedBy(p):
		n.refuse(s, stepUnknown)
	default:
		n.unlist(s)
		l := p.link(int(hello.Link))
		n.dismiss(l.caller)
		l.caller, s.link, s.stage, s.replaces = s, l, wantProof, l.generation
		rand.Read(s.nonces.acceptor[:])
		if n.greet(s, stepChallenge, s.nonces.acceptor) != nil {
			n.dismiss(s)
		}
	}
}

// welcome settles crossed dials. If both sides have sent a proof, the dial of the
// lower id wins. A dial that began before the link last came up has already lost.
func (n *Node) welcome(s *socket, proof *greeting) {
	l, p := s.link, s.link.peer
	l.settle()
	switch {
	case p.Err() != nil:
		n.refuse(s, stepGivenUp)
	case s.replaces != l.generation, l.socket != nil && l.socket.stage == wantWelcome && n.card.ID < p.card.ID:
		n.refuse(s, stepCrossed)
	case n.greet(s, stepWelcome, [16]byte{}) != nil:
		n.dismiss(s)
	default:
		n.unlist(s)
		n.discard(l.socket)
		l.socket = s
		for i := range p.routes {
			if r := &p.routes[i]; r.to.Addr() == s.remote {
				r.proven = true
			}
		}
		l.resume(proof.Parsed)
	}
}
