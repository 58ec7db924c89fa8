package wire

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// whilePumping starts transfers until it can call act on a node that has a pump at work, and
// returns the transfer that was under way.
func whilePumping(t *testing.T, a, b *Peer, n *Node, into []byte, act func()) (send, recv *Request) {
	for began := time.Now(); time.Since(began) < generous; {
		send, recv = a.send(Tag{Group: 1}, content(0, len(into))), b.recv(Tag{Group: 1}, into)
		for pending(send) || pending(recv) {
			acted := locked(n, func() bool {
				n.poll()
				busy := slices.ContainsFunc(n.pumps, func(p *pump) bool { return p.socket != nil })
				if busy {
					act()
				}
				return busy
			})
			if acted {
				return send, recv
			}
		}
	}
	require.FailNow(t, "no pump ever took a load")
	return nil, nil
}

func TestConnectionsBreakUnderPumps(t *testing.T) {
	a, b := newPair(t, Config{})
	into := make([]byte, 8<<20)
	for _, side := range slices.Repeat([]*Peer{a, b}, 5) {
		clear(into)
		send, recv := whilePumping(t, a, b, side.node, into, func() {
			for _, lane := range side.links[1:] {
				lane.broke(errTest)
			}
		})
		require.NoError(t, b.wait(t, recv))
		require.NoError(t, a.wait(t, send))
		require.True(t, bytes.Equal(content(0, len(into)), into))
	}
}

func TestAnEndedReceiveIsTakenFromThePumps(t *testing.T) {
	a, b := newPair(t, Config{})
	into := make([]byte, 8<<20)
	_, recv := whilePumping(t, a, b, b.node, into, func() {
		b.endAll(only(1), errTest)
		clear(into)
	})
	require.Equal(t, errTest, b.wait(t, recv))
	roundTrip(t, a, b, len(into))
	require.True(t, bytes.Equal(make([]byte, len(into)), into))
}
