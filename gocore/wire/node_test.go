package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"dfccl/gocore/fault"
)

var errTest = errors.New("on purpose")

func TestCardSurvivesJSONAndOpensNothing(t *testing.T) {
	x, y := newNode(t, Config{Protocol: "p"}), newNode(t, Config{Protocol: "p"})
	text, err := json.Marshal(y.Card())
	require.NoError(t, err)
	var card Card
	require.NoError(t, json.Unmarshal(text, &card))
	require.Equal(t, y.Card(), card)
	require.Same(t, peerOf(t, x, card), peerOf(t, x, y.Card()))
	require.Equal(t, 1, locked(x, func() int { return len(x.sockets) }))
	_, err = x.Peer(x.Card())
	require.Equal(t, fault.Invalid, fault.CodeOf(err))
}

func TestUnmatchedSendsAreBoundedAndBlockNothing(t *testing.T) {
	a, b := newPair(t, Config{})
	var sends []*Request
	for i := range 100 {
		sends = append(sends, a.send(Tag{Op: uint64(i)}, content(i, eagerLimit)))
	}
	require.False(t, pending(sends[0]))
	large := a.send(Tag{Part: 1}, content(0, 32<<20))
	roundTrip(t, a, b, 1)
	require.True(t, pending(sends[99]) && pending(large))
	require.Less(t, b.node.Stats().BytesReceived, uint64(credit+16<<10))

	got := make([]byte, eagerLimit)
	for i := 99; i >= 0; i-- {
		require.NoError(t, b.wait(t, b.recv(Tag{Op: uint64(i)}, got)))
		require.True(t, bytes.Equal(content(i, eagerLimit), got))
	}
	roundTrip(t, b, a, 1)
	require.False(t, pending(a.send(Tag{}, got)), "the credit has not come back")
}

func TestGrantAheadSavesTheRoundTrip(t *testing.T) {
	a, b := newPair(t, Config{})
	recv := b.recv(Tag{}, make([]byte, 1<<20))
	roundTrip(t, b, a, 1)
	b.node.mu.Lock() // The receiver says nothing more.
	send := a.send(Tag{}, content(0, 1<<20))
	started := locked(a.node, func() bool { return send.partner != 0 })
	b.node.mu.Unlock()
	require.True(t, started)
	require.NoError(t, b.wait(t, recv))
}

func TestTransfersMoveWithNobodyPolling(t *testing.T) {
	a, b := newPair(t, Config{})
	send, recv := a.send(Tag{}, content(0, 8<<20)), b.recv(Tag{}, make([]byte, 8<<20))
	eventually(t, func() bool { return !pending(send) && !pending(recv) })
	require.NoError(t, errors.Join(a.wait(t, send), b.wait(t, recv)))
}

func TestFastPathDoesNotAllocate(t *testing.T) {
	a, b := newPair(t, Config{})
	for _, size := range []int{8, eagerLimit, 1 << 20} {
		roundTrip(t, a, b, size)
		var send, recv Request
		got := make([]byte, size)
		require.Zero(t, testing.AllocsPerRun(100, func() {
			for _, ends := range [][2]*Peer{{a, b}, {b, a}} {
				ends[1].Recv(&recv, Tag{}, got)
				ends[0].Send(&send, Tag{}, content(0, size))
				for pending(&send) || pending(&recv) {
					a.node.Poll()
					b.node.Poll()
				}
			}
		}), "%d bytes", size)
	}
}

// halfway returns a pair with a transfer that has stopped in the middle of a frame.
func halfway(t *testing.T, data, into []byte) (a, b *Peer, send, recv *Request, resume func()) {
	gate := make(chan struct{})
	resume = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(resume)
	pump := func(to, from net.Conn) {
		if _, err := io.CopyN(to, from, 10_000); err == nil {
			<-gate
			_, _ = io.Copy(to, from)
		}
	}
	x, y := newNode(t, Config{}), newNode(t, Config{})
	a, b = peerOf(t, x, relayed(t, y.Card(), pump)), peerOf(t, y, relayed(t, x.Card(), pump))
	if send = a.send(Tag{Group: 1}, data); into != nil {
		recv = b.recv(Tag{Group: 1}, into)
	}
	eventually(t, func() bool { return y.Stats().BytesReceived > 9000 })
	return a, b, send, recv, resume
}

func TestReceiveTakesOverAnOfferHalfway(t *testing.T) {
	_, b, _, _, resume := halfway(t, content(0, eagerLimit), nil)
	got := make([]byte, eagerLimit)
	recv := b.recv(Tag{Group: 1}, got)
	require.True(t, pending(recv))
	resume()
	require.NoError(t, b.wait(t, recv))
	require.True(t, bytes.Equal(content(0, eagerLimit), got))
}

func TestReceiverForgetsHalfway(t *testing.T) {
	for _, size := range []int{eagerLimit, 8 << 20} {
		into := make([]byte, size)
		a, b, _, recv, resume := halfway(t, content(0, size), into)
		b.node.Forget(1, errTest)
		require.False(t, pending(recv))
		require.Equal(t, errTest, b.wait(t, recv))
		clear(into)
		resume()
		roundTrip(t, a, b, 8<<20)
		require.True(t, bytes.Equal(make([]byte, size), into))
		require.Equal(t, errTest, b.wait(t, b.recv(Tag{Group: 1}, into)))
		require.Equal(t, errTest, b.wait(t, b.send(Tag{Group: 1}, into)))
	}
}

// The reset makes the sender repeat a chunk whose buffer it no longer has.
func TestSenderForgetsHalfwayAndNoWrongDataIsAccepted(t *testing.T) {
	a, b, send, recv, resume := halfway(t, content(0, chunkLimit), make([]byte, chunkLimit))
	a.node.Forget(1, errTest)
	require.False(t, pending(send))
	require.Equal(t, errTest, a.wait(t, send))
	locked(b.node, func() bool {
		for _, lane := range b.links[1:] {
			lane.broke(errTest)
		}
		return true
	})
	resume()
	roundTrip(t, a, b, chunkLimit)
	require.True(t, pending(recv))
}

func TestTellsWaitForTheirHandler(t *testing.T) {
	a, b := newPair(t, Config{})
	b.node.Forget(2, errTest)
	bodies := [][]byte{{1}, {}, content(0, MaxTell)}
	for _, body := range bodies {
		a.Tell(2, body)
		a.Tell(1, body)
	}
	a.node.Flush(generous)
	echoes := make(chan []byte, len(bodies))
	a.node.Listen(1, func(_ *Peer, body []byte) { echoes <- bytes.Clone(body) })
	b.node.Listen(1, func(from *Peer, body []byte) {
		from.Tell(1, body)
		from.node.Poll()
	})
	eventually(t, func() bool { return len(echoes) == len(bodies) })
	for _, body := range bodies {
		require.Equal(t, body, <-echoes)
	}
	require.Zero(t, locked(b.node, func() uint64 { return b.node.kept }))
}

func TestTellsAreBoundedAndNeverDroppedSilently(t *testing.T) {
	a, b := newPair(t, Config{})
	for range maxUnheard / MaxTell {
		a.Tell(1, content(0, MaxTell))
	}
	eventually(t, func() bool { return a.Err() != nil })
	require.ErrorContains(t, b.Err(), "32 MiB of control messages")
	require.ErrorContains(t, a.Err(), "has given up on this process")

	a, _ = newPair(t, Config{})
	a.Tell(1, content(0, MaxTell+1))
	require.ErrorContains(t, a.Err(), "65537 bytes")
}

func TestFlushedMessagesOutliveTheSender(t *testing.T) {
	a, b := newPair(t, Config{})
	a.send(Tag{}, []byte("last words"))
	a.node.Flush(generous)
	unmatched, theirs := b.recv(Tag{Op: 1}, nil), a.recv(Tag{}, nil)
	a.node.Close()
	require.Equal(t, fault.Closed, fault.CodeOf(a.wait(t, theirs)))
	err := b.wait(t, unmatched)
	require.Equal(t, fault.Peer, fault.CodeOf(err))
	require.ErrorContains(t, err, b.Card().Host)
	require.ErrorContains(t, err, "is gone")

	got := make([]byte, 10)
	require.NoError(t, b.wait(t, b.recv(Tag{}, got)))
	require.Equal(t, "last words", string(got))
	require.Equal(t, err, b.wait(t, b.recv(Tag{}, got)))
	require.Equal(t, err, b.wait(t, b.send(Tag{}, got)))
}

func TestForgetKeepsWhatWasSentAndTold(t *testing.T) {
	a, b := newPair(t, Config{})
	a.send(Tag{Group: 1}, content(0, eagerLimit))
	a.Tell(1, []byte("last words"))
	a.node.Forget(1, errTest)
	a.node.Flush(generous)
	a.node.Close()
	eventually(t, func() bool { return b.Err() != nil })

	got, heard := make([]byte, eagerLimit), make(chan string, 1)
	require.NoError(t, b.wait(t, b.recv(Tag{Group: 1}, got)))
	require.True(t, bytes.Equal(content(0, eagerLimit), got))
	b.node.Listen(1, func(_ *Peer, body []byte) { heard <- string(body) })
	require.Equal(t, "last words", <-heard)
}

func TestReceiverThatFlushesAndLeavesFailsNoSend(t *testing.T) {
	for _, fabric := range []Fabric{nil, new(memoryFabric)} {
		for range 20 {
			a, b := newPair(t, Config{Fabric: fabric})
			send := a.send(Tag{Group: 1}, content(0, 3<<20))
			require.NoError(t, b.wait(t, b.recv(Tag{Group: 1}, make([]byte, 3<<20))))
			b.node.Forget(1, errTest)
			b.node.Flush(generous)
			b.node.Close()
			require.NoError(t, a.wait(t, send))
		}
	}
}

func TestWakeAndCloseEndEverySleep(t *testing.T) {
	n := newNode(t, Config{})
	start := time.Now()
	n.Wake()
	n.Sleep(generous)
	for _, wake := range []func(){n.Wake, n.Close} {
		var sleepers sync.WaitGroup
		for range 4 {
			sleepers.Go(func() { n.SleepSince(n.Mark(), generous) })
		}
		eventually(t, func() bool { return n.bell.sleepers.Load() == 4 })
		wake()
		sleepers.Wait()
	}
	assert.Less(t, time.Since(start), generous)
}
