package wire

import (
	"bytes"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"dfccl/gocore/fault"
)

// A memoryFabric touches both buffers only when the receiver polls.
type memoryFabric struct {
	mu       sync.Mutex
	pipes    []*[2]memoryEnd // The receiving end, and the sending one.
	stalled  bool
	err      error
	carried  int
	unclosed int

	pollsLeft int // Until one poll fails, if not 0.
}

type memoryEnd struct {
	*memoryFabric
	other    *memoryEnd
	receives bool
	posted   [][]byte
	finished int
}

type memoryPending struct {
	*memoryEnd
	polls int
}

func (f *memoryFabric) with(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *memoryFabric) Listen() (pending Pending, handle []byte, _ error) {
	f.with(func() {
		ends := new([2]memoryEnd)
		ends[0], ends[1] = memoryEnd{memoryFabric: f, other: &ends[1], receives: true}, memoryEnd{memoryFabric: f}
		pending, handle = &memoryPending{memoryEnd: &ends[0]}, []byte{byte(len(f.pipes))}
		f.pipes = append(f.pipes, ends)
		f.unclosed++
	})
	return pending, handle, nil
}

func (f *memoryFabric) Connect(handle []byte) (Pending, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(handle) != 1 || int(handle[0]) >= len(f.pipes) {
		return nil, errors.New("bad handle")
	}
	f.unclosed++
	return &memoryPending{memoryEnd: &f.pipes[handle[0]][1]}, nil
}

func (p *memoryPending) Poll() (Channel, error) {
	if p.polls++; p.polls < 3 {
		return nil, nil
	}
	return p.memoryEnd, nil
}

func (e *memoryEnd) Post(data []byte) { e.with(func() { e.posted = append(e.posted, data) }) }
func (e *memoryEnd) Close()           { e.with(func() { e.posted, e.unclosed = nil, e.unclosed-1 }) }

func (e *memoryEnd) Poll() (finished int, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.receives && !e.stalled && len(e.posted) > 0 && len(e.other.posted) > 0 {
		if len(e.posted[0]) != len(e.other.posted[0]) {
			return 0, errors.New("the ends are out of step")
		}
		e.carried += copy(e.posted[0], e.other.posted[0])
		for _, end := range []*memoryEnd{e, e.other} {
			end.posted, end.finished = end.posted[1:], end.finished+1
		}
	}
	finished, e.finished = e.finished, 0
	if e.pollsLeft--; e.pollsLeft == 0 {
		return finished, errTest
	}
	return finished, e.err
}

func TestFabricCarriesTheBulk(t *testing.T) {
	fabric := new(memoryFabric)
	a, b := newPair(t, Config{Fabric: fabric})
	exchange(t, a, b, 200)
	assert.Equal(t, 1, a.node.Stats().Connections)
	a.node.Close()
	b.node.Close()
	assert.Greater(t, fabric.carried, int(a.node.Stats().BytesSent))
	assert.Zero(t, fabric.unclosed)
}

func TestFabricOnOneSideIsNotUsed(t *testing.T) {
	fabric := new(memoryFabric)
	x, y := newNode(t, Config{Fabric: fabric}), newNode(t, Config{})
	roundTrip(t, peerOf(t, x, y.Card()), peerOf(t, y, x.Card()), 1<<20)
	assert.Empty(t, fabric.pipes)
}

func stalledTransfer(t *testing.T) (fabric *memoryFabric, a, b *Peer, send, recv *Request) {
	fabric = &memoryFabric{stalled: true}
	a, b = newPair(t, Config{Fabric: fabric})
	send, recv = a.send(Tag{Group: 1}, content(0, 1<<20)), b.recv(Tag{Group: 1}, make([]byte, 1<<20))
	eventually(t, func() bool { return locked(b.node, func() bool { return recv.held }) })
	return fabric, a, b, send, recv
}

func TestForgetWaitsForTheFabric(t *testing.T) {
	fabric, a, b, send, recv := stalledTransfer(t)
	a.node.Forget(1, errTest)
	b.node.Forget(1, errTest)
	require.True(t, pending(send) && pending(recv))
	fabric.with(func() { fabric.stalled = false })
	require.Equal(t, errTest, a.wait(t, send))
	require.Equal(t, errTest, b.wait(t, recv))
	roundTrip(t, a, b, 1<<19)
}

func TestForgottenGrantKeepsTheFabricInStep(t *testing.T) {
	a, b := newPair(t, Config{Fabric: new(memoryFabric)})
	into := make([]byte, 1<<20)
	recv := b.recv(Tag{Group: 1}, into)
	b.node.Forget(1, errTest)
	require.False(t, pending(recv))
	a.send(Tag{Group: 1}, content(0, 1<<20))
	roundTrip(t, a, b, 1<<19)
	require.Equal(t, make([]byte, 1<<20), into)
}

// Some plugins fail every channel once one has been closed with requests in flight.
func TestFabricFailureBlamesNoLivePeer(t *testing.T) {
	fabric, lines := &memoryFabric{stalled: true}, make(chan string, 8)
	a, b := newPair(t, Config{Fabric: fabric, Log: func(line string) { lines <- line }})
	got := make([]byte, 1<<20)
	send, recv := a.send(Tag{}, content(0, len(got))), b.recv(Tag{}, got)
	eventually(t, func() bool { return locked(b.node, func() bool { return recv.held }) })
	fabric.with(func() { fabric.err = errTest })
	require.NoError(t, errors.Join(a.wait(t, send), b.wait(t, recv)))
	require.True(t, bytes.Equal(content(0, len(got)), got))
	roundTrip(t, b, a, 1<<20)
	require.Zero(t, fabric.unclosed)
	eventually(t, func() bool { return len(lines) == 2 })
	require.Contains(t, <-lines+<-lines, errTest.Error())
}

func TestFabricFailsAtAnyMoment(t *testing.T) {
	for polls := 1; polls < 100; polls += 9 {
		fabric := &memoryFabric{pollsLeft: polls}
		a, b := newPair(t, Config{Fabric: fabric})
		exchange(t, a, b, 40)
		require.NoError(t, errors.Join(a.Err(), b.Err()))
		a.node.Close()
		b.node.Close()
		require.Zero(t, fabric.unclosed)
	}
}

type deafFabric struct{ Fabric }

func (deafFabric) Listen() (Pending, []byte, error) { return nil, nil, errTest }

func TestFabricThatCannotListenIsLeft(t *testing.T) {
	a, b := newPair(t, Config{Fabric: deafFabric{}})
	roundTrip(t, a, b, 1<<20)
}

func TestDeadPeerIsNamedWhateverTheFabricSays(t *testing.T) {
	fabric, a, b, send, _ := stalledTransfer(t)
	b.node.Close()
	fabric.with(func() { fabric.err = errTest })
	err := a.wait(t, send)
	require.Equal(t, fault.Peer, fault.CodeOf(err))
	require.ErrorContains(t, err, "is gone")
}
