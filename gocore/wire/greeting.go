package wire

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// A handshake is four greetings: hello, challenge, proof and welcome. Each is signed
// with both cards' secrets, over the nonces so far. The last two say how much of the
// link's stream has arrived, which is where the other side resumes.
const (
	magic        = "dfccl\x00"
	revision     = "2" // Of frames and greetings.
	signedSize   = 56
	greetingSize = signedSize + sha256.Size
)

type step uint8

const (
	stepHello step = iota + 1
	stepChallenge
	stepProof
	stepWelcome
	// The rest are refusals. The first two are signed.
	stepCrossed
	stepGivenUp
	stepUnknown
	stepNotMe
	stepProtocol
)

type nonces struct{ dialer, acceptor [16]byte }

type greeting struct {
	Magic    [len(magic)]byte
	Step     step
	Link     uint8
	Protocol uint64
	From, To uint64
	Parsed   uint64
	Nonce    [16]byte
}

var errGarbage = errors.New("the answer is not from dfccl")

func protocolSum(protocol string) uint64 {
	sum := sha256.Sum256([]byte(revision + " " + protocol))
	return binary.LittleEndian.Uint64(sum[:])
}

func (s *socket) signature(p *Peer, signed []byte) []byte {
	mac := hmac.New(sha256.New, p.key)
	mac.Write(s.nonces.dialer[:])
	mac.Write(s.nonces.acceptor[:])
	mac.Write(signed)
	return mac.Sum(nil)
}

// signedBy checks the greeting that hear last returned.
func (s *socket) signedBy(p *Peer) bool {
	return hmac.Equal(s.greeting[signedSize:], s.signature(p, s.greeting[:signedSize]))
}

// greet signs if the socket has a link.
func (n *Node) greet(s *socket, step step, nonce [16]byte) error {
	g := greeting{Magic: [len(magic)]byte([]byte(magic)), Step: step, Protocol: n.protocol, From: n.card.ID, Nonce: nonce}
	if l := s.link; l != nil {
		g.Link, g.To, g.Parsed = uint8(l.index), l.peer.card.ID, l.parser.parsed
	}
	b := make([]byte, greetingSize)
	if _, err := binary.Encode(b, binary.LittleEndian, &g); err != nil {
		return err
	}
	if s.link != nil {
		copy(b[signedSize:], s.signature(s.link.peer, b[:signedSize]))
	}
	switch sent, errno := s.write(b); {
	case errno != 0:
		return errno
	case sent < len(b):
		return io.ErrShortWrite
	}
	return nil
}

// hear returns nil, nil until a whole greeting is there. It reads nothing beyond it.
func (s *socket) hear() (*greeting, error) {
	got, errno := s.read(s.greeting[s.have:])
	if errno == unix.EAGAIN {
		return nil, nil
	}
	if got == 0 {
		return nil, hangUp(errno)
	}
	s.have += got
	if known := min(s.have, len(magic)); string(s.greeting[:known]) != magic[:known] {
		return nil, errGarbage
	}
	if s.have < greetingSize {
		return nil, nil
	}
	s.have = 0
	g := new(greeting)
	_, err := binary.Decode(s.greeting[:], binary.LittleEndian, g)
	return g, err
}

func hangUp(errno unix.Errno) error {
	if errno == 0 {
		return errors.New("it hung up")
	}
	return errno
}
