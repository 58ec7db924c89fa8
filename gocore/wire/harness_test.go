package wire

import (
	"cmp"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const generous = 30 * time.Second

func newNode(t testing.TB, config Config) *Node {
	config.Interfaces = cmp.Or(config.Interfaces, "=lo")
	config.Pumps = cmp.Or(config.Pumps, 2) // They sleep at first, so the links do their share too.
	n, err := Open(config)
	require.NoError(t, err)
	t.Cleanup(n.Close)
	return n
}

func peerOf(t testing.TB, n *Node, card Card) *Peer {
	p, err := n.Peer(card)
	require.NoError(t, err)
	return p
}

// newPair returns each of two nodes' view of the other.
func newPair(t testing.TB, config Config) (a, b *Peer) {
	x, y := newNode(t, config), newNode(t, config)
	return peerOf(t, x, y.Card()), peerOf(t, y, x.Card())
}

func (p *Peer) send(tag Tag, data []byte) *Request {
	r := new(Request)
	p.Send(r, tag, data)
	return r
}

func (p *Peer) recv(tag Tag, data []byte) *Request {
	r := new(Request)
	p.Recv(r, tag, data)
	return r
}

func (p *Peer) wait(t testing.TB, r *Request) error {
	for start := time.Now(); time.Since(start) < generous; {
		mark := p.node.Mark()
		if ended, err := r.Done(); ended {
			return err
		}
		if !p.node.Poll() {
			p.node.SleepSince(mark, generous)
		}
	}
	t.Error("a request never ended")
	return nil
}

func pending(r *Request) bool {
	ended, _ := r.Done()
	return !ended
}

func eventually(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, generous, time.Millisecond)
}

// locked evaluates something about a node's insides.
func locked[T any](n *Node, f func() T) T {
	n.mu.Lock()
	defer n.unlock()
	return f()
}

var noise = sync.OnceValue(func() []byte {
	b := make([]byte, 33<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
})

// content is read-only.
func content(seed, size int) []byte { return noise()[seed*4099%(1<<20):][:size] }

func roundTrip(t testing.TB, a, b *Peer, size int) {
	t.Helper()
	tag, got := Tag{Group: 99}, make([]byte, size)
	send, recv := a.send(tag, content(size, size)), b.recv(tag, got)
	require.NoError(t, b.wait(t, recv))
	require.NoError(t, a.wait(t, send))
	require.True(t, string(got) == string(content(size, size)), "wrong bytes")
}

// serve runs handle on each connection to a new loopback port, and returns a card that leads there.
func serve(t testing.TB, card Card, handle func(*net.TCPConn)) Card {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	card.Addresses = []netip.AddrPort{netip.MustParseAddrPort(listener.Addr().String())}
	return card
}

// relayed returns a card that leads to the same node through pump, which runs once for
// each direction of a connection. The connection is reset when either returns.
func relayed(t testing.TB, card Card, pump func(to, from net.Conn)) Card {
	return serve(t, card, func(near *net.TCPConn) {
		far, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(card.Addresses[0]))
		if err != nil {
			return
		}
		defer far.Close()
		done := make(chan bool, 2)
		go func() { pump(near, far); done <- true }()
		go func() { pump(far, near); done <- true }()
		<-done
		_, _ = near.SetLinger(0), far.SetLinger(0)
	})
}
