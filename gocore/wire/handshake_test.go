package wire

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"dfccl/gocore/fault"
)

func dialRaw(t *testing.T, n *Node, first []byte) net.Conn {
	conn, err := net.Dial("tcp", n.Card().Addresses[0].String())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(generous)))
	_, _ = conn.Write(first)
	return conn
}

func requireHangUp(t *testing.T, conn net.Conn) (said []byte) {
	said, err := io.ReadAll(conn)
	if timeout, ok := err.(net.Error); ok { //nolint:errorlint // A read's error is not wrapped.
		require.False(t, timeout.Timeout())
	}
	return said
}

func TestProtocolsMustAgree(t *testing.T) {
	x, y := newNode(t, Config{Protocol: "old"}), newNode(t, Config{Protocol: "new"})
	card := y.Card()
	_, err := x.Peer(card)
	require.Equal(t, fault.Mismatch, fault.CodeOf(err))
	require.Regexp(t, `"new".*"old"`, err.Error())

	card.Protocol = "old"
	p := peerOf(t, x, card)
	require.ErrorContains(t, p.wait(t, p.recv(Tag{}, nil)), "another version")
}

func TestDialWaitsForThePeerToLearnTheCard(t *testing.T) {
	t.Parallel()
	lines := make(chan string, 10)
	x, y := newNode(t, Config{Log: func(line string) { lines <- line }}), newNode(t, Config{})
	a := peerOf(t, x, y.Card())
	a.Watch()
	eventually(t, func() bool { return len(lines) > 0 })
	require.Contains(t, <-lines, errUnknown.Error())
	roundTrip(t, a, peerOf(t, y, x.Card()), 1)
}

func TestWrongSecretIsRefusedUntilPatienceEnds(t *testing.T) {
	x, y := newNode(t, Config{Patience: 50 * time.Millisecond}), newNode(t, Config{})
	card := y.Card()
	card.Secret = make([]byte, secretSize)
	a := peerOf(t, x, card)
	peerOf(t, y, x.Card())
	a.Tell(1, nil)
	require.ErrorContains(t, a.wait(t, a.recv(Tag{}, nil)), "could not be reached for 50ms")
	require.Zero(t, y.Stats())
}

func TestDialerRefusesAnImpostor(t *testing.T) {
	x, y := newNode(t, Config{Patience: 50 * time.Millisecond}), newNode(t, Config{})
	var leaked atomic.Int64
	a := peerOf(t, x, serve(t, y.Card(), func(conn *net.TCPConn) {
		hello := make([]byte, greetingSize)
		_, _ = io.ReadFull(conn, hello)
		hello[len(magic)] = byte(stepChallenge)
		_, _ = conn.Write(hello)
		n, _ := io.Copy(io.Discard, conn)
		leaked.Add(n)
	}))
	a.send(Tag{}, []byte("private"))
	require.ErrorContains(t, a.wait(t, a.recv(Tag{}, nil)), errForged.Error())
	require.Zero(t, leaked.Load())
}

func TestReplayedHandshakeIsRefused(t *testing.T) {
	x, y := newNode(t, Config{}), newNode(t, Config{})
	recorded := make(chan []byte, 10)
	a := peerOf(t, x, relayed(t, y.Card(), func(to, from net.Conn) {
		greetings := make([]byte, 2*greetingSize)
		if _, err := io.ReadFull(io.TeeReader(from, to), greetings); err == nil && step(greetings[len(magic)]) == stepHello {
			recorded <- greetings
		}
		_, _ = io.Copy(to, from)
	}))
	// The only way in is x's dial, since this card leads to a server that says nothing.
	b := peerOf(t, y, serve(t, x.Card(), func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) }))
	roundTrip(t, a, b, 1)
	require.LessOrEqual(t, len(requireHangUp(t, dialRaw(t, y, <-recorded))), greetingSize, "more than a challenge")
	roundTrip(t, a, b, 1)
	require.Zero(t, y.Stats().Reconnects)
}

func TestStrangersCannotKeepAPeerOut(t *testing.T) {
	t.Parallel()
	a, b := newPair(t, Config{})
	hello, err := binary.Append(nil, binary.LittleEndian, greeting{
		Magic: [len(magic)]byte([]byte(magic)), Step: stepHello, Protocol: b.node.protocol, From: a.node.card.ID, To: b.node.card.ID,
	})
	require.NoError(t, err)
	for _, garbage := range [][]byte{
		[]byte("GET / HTTP/1.1\r\n\r\n"), content(0, 1<<20), slices.Concat([]byte(magic), content(0, 1<<20)), append(hello, content(0, 1<<20)...),
	} {
		requireHangUp(t, dialRaw(t, b.node, garbage))
	}
	var stalled []net.Conn
	for i := range 3 * maxStrangers {
		stalled = append(stalled, dialRaw(t, b.node, hello[:i%len(hello)]))
	}
	roundTrip(t, a, b, 1<<20)
	require.LessOrEqual(t, locked(b.node, func() int { return len(b.node.sockets) }), maxStrangers+2+minLanes)
	for _, conn := range stalled {
		require.Empty(t, requireHangUp(t, conn))
	}
}

func TestPeerThatOverdrawsItsCreditIsDropped(t *testing.T) {
	a, b := newPair(t, Config{})
	locked(a.node, func() bool {
		for range credit / eagerLimit {
			a.queue(header{kind: kindEager, size: eagerLimit}, content(0, eagerLimit))
		}
		return true
	})
	eventually(t, func() bool { return b.Err() != nil })
	require.ErrorContains(t, b.Err(), "beyond its credit")
}
