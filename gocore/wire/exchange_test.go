package wire

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"dfccl/gocore/fault"
)

type message struct {
	tag        Tag
	data, into []byte
	send, recv Request
}

func randomSize(random *rand.Rand) int {
	if random.IntN(4) == 0 {
		edges := []int{0, lookahead - headerSize, eagerLimit, grantedLimit, chunkLimit}
		return max(edges[random.IntN(len(edges))]+random.IntN(3)-1, 0)
	}
	return random.IntN(2 << random.IntN(22))
}

// exchange sends random messages both ways. Each side posts its sends and receives in an
// order of its own, which keeps only the order within a tag. Some lengths disagree.
func exchange(t *testing.T, a, b *Peer, count int) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	var flows [2][]*message
	for side := range flows {
		for i := range count {
			m := &message{tag: Tag{1, random.Uint64N(4), random.Uint64N(8)}, data: content(i+side*count, randomSize(random))}
			if m.into = make([]byte, len(m.data)); random.IntN(10) == 0 {
				m.into = make([]byte, randomSize(random))
			}
			flows[side] = append(flows[side], m)
		}
	}
	var sides sync.WaitGroup
	var told [2]atomic.Uint32
	for side, p := range []*Peer{a, b} {
		p.node.Listen(1, func(from *Peer, body []byte) {
			assert.Same(t, p, from)
			assert.Equal(t, told[side].Add(1), binary.LittleEndian.Uint32(body))
		})
		sides.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(side+1)))
			var lines [64][]*message
			for i := range count {
				for direction, m := range []*message{flows[side][i], flows[1-side][i]} {
					line := &lines[32*direction+int(8*m.tag.Op+m.tag.Part)]
					*line = append(*line, m)
				}
			}
			for posted := uint32(0); int(posted) < 2*count; {
				i := random.IntN(len(lines))
				if len(lines[i]) == 0 {
					continue
				}
				if m := lines[i][0]; i < 32 {
					p.Send(&m.send, m.tag, m.data)
				} else {
					p.Recv(&m.recv, m.tag, m.into)
				}
				lines[i] = lines[i][1:]
				posted++
				p.Tell(1, binary.LittleEndian.AppendUint32(nil, posted))
				if random.IntN(3) == 0 {
					p.node.Poll()
					p.node.Sleep(100_000)
				}
			}
			for i := 0; i < count && !t.Failed(); i++ {
				assert.NoError(t, p.wait(t, &flows[side][i].send))
				m := flows[1-side][i]
				if err := p.wait(t, &m.recv); len(m.data) != len(m.into) {
					assert.Equal(t, fault.Mismatch, fault.CodeOf(err))
				} else {
					assert.NoError(t, err)
					assert.True(t, bytes.Equal(m.data, m.into), "message %d of %d bytes", i, len(m.data))
				}
			}
			p.node.Flush(generous)
		})
	}
	sides.Wait()
	eventually(t, func() bool { return int(told[0].Load()) == 2*count && int(told[1].Load()) == 2*count })
	for _, p := range []*Peer{a, b} {
		assert.Zero(t, locked(p.node, func() int {
			return len(p.sends) + len(p.receives) + len(p.posted) + len(p.early) + len(p.ahead) + p.underway + int(p.charged-p.freed)
		}), "something is left over")
	}
}

func TestAnyOrderArrives(t *testing.T) {
	a, b := newPair(t, Config{})
	exchange(t, a, b, 400)
	assert.Zero(t, a.node.Stats().Reconnects)
}

func TestIPv6(t *testing.T) {
	if _, err := findNICs(Config{Interfaces: "=lo", Family: "AF_INET6"}); err != nil {
		t.Skip(err)
	}
	a, b := newPair(t, Config{Family: "AF_INET6"})
	require.True(t, a.Card().Addresses[0].Addr().Is6())
	exchange(t, a, b, 30)
}

func TestResetsLoseAndDoubleNothing(t *testing.T) {
	cut := func(to, from net.Conn) { _, _ = io.CopyN(to, from, rand.Int64N(64<<rand.IntN(17))) }
	x, y := newNode(t, Config{}), newNode(t, Config{})
	exchange(t, peerOf(t, x, relayed(t, y.Card(), cut)), peerOf(t, y, relayed(t, x.Card(), cut)), 200)
	assert.Greater(t, x.Stats().Reconnects, 10)
}

func TestCrossedDialsLeaveOneConnection(t *testing.T) {
	for range 50 {
		a, b := newPair(t, Config{})
		go a.Watch()
		b.Watch()
		roundTrip(t, a, b, 1)
		roundTrip(t, b, a, 1)
		eventually(t, func() bool { return locked(a.node, func() int { return len(a.node.sockets) }) == 2 })
		require.Zero(t, a.node.Stats().Reconnects+b.node.Stats().Reconnects)
		a.node.Close()
		b.node.Close()
	}
}

func TestLanesSpreadOverNICsAndAvoidADeadOne(t *testing.T) {
	twoNICs := func(last string) *Node {
		n, err := open(Config{}, []nic{
			{"a", netip.MustParsePrefix("127.0.1." + last + "/24")}, {"b", netip.MustParsePrefix("127.0.2." + last + "/24")},
		})
		require.NoError(t, err)
		t.Cleanup(n.Close)
		return n
	}
	x, y := twoNICs("1"), twoNICs("2")
	a, b := peerOf(t, x, y.Card()), peerOf(t, y, x.Card())
	sources := func() map[string]bool {
		found := map[string]bool{}
		for _, l := range b.links[1:] {
			if l.up() && l.parser.parsed > 0 {
				found[l.socket.remote.String()] = true
			}
		}
		return found
	}
	roundTrip(t, a, b, 32<<20)
	roundTrip(t, a, b, 32<<20)
	require.Equal(t, map[string]bool{"127.0.1.1": true, "127.0.2.1": true}, locked(y, sources))

	locked(y, func() bool {
		y.discard(y.listeners[1])
		y.listeners = y.listeners[:1]
		for _, l := range b.links[1:] {
			l.broke(io.EOF)
		}
		return true
	})
	roundTrip(t, a, b, 32<<20)
	require.Equal(t, map[string]bool{"127.0.1.1": true}, locked(y, sources))
}
