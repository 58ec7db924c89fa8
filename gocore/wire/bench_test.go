package wire

import (
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

func (p *Peer) spin(r *Request) {
	for pending(r) {
		if !p.node.Poll() {
			yield()
		}
	}
}

func eachSize(b *testing.B, run func(b *testing.B, size int)) {
	for _, size := range []int{8, 4 << 10, 64 << 10, 256 << 10, 1 << 20, 16 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.SetBytes(int64(size))
			b.ReportAllocs()
			run(b, size)
		})
	}
}

// bothSides times b.N turns of two sides. Each gets a buffer to send and one to receive.
func bothSides(b *testing.B, size int, side func(side, turns int, out, in []byte)) {
	var buffers [4][]byte
	for i := range buffers {
		buffers[i] = append([]byte(nil), content(i, size)...)
	}
	for _, turns := range []int{8, b.N} {
		b.ResetTimer()
		var sides sync.WaitGroup
		for i := range 2 {
			sides.Go(func() {
				pin(i)
				side(i, turns, buffers[2*i], buffers[2*i+1])
			})
		}
		sides.Wait()
	}
}

// pin gives the goroutine a thread, which ends with it, on the index-th core that it may use.
func pin(index int) {
	runtime.LockOSThread()
	var allowed, one unix.CPUSet
	_ = unix.SchedGetaffinity(0, &allowed)
	for core := 0; one.Count() == 0 && core < 1024; core++ {
		if allowed.IsSet(core) {
			if index--; index < 0 {
				one.Set(core)
			}
		}
	}
	_ = unix.SchedSetaffinity(0, &one)
}

// laps reports the median of half a round trip, which other work on the machine disturbs less.
type laps struct {
	last  time.Time
	times []time.Duration
}

func newLaps(b *testing.B) *laps { return &laps{times: make([]time.Duration, 0, b.N+16)} }

func (l *laps) mark(side int) {
	if side == 0 {
		now := time.Now()
		l.last, l.times = now, append(l.times, now.Sub(l.last))
	}
}

func (l *laps) report(b *testing.B) {
	slices.Sort(l.times)
	b.ReportMetric(float64(l.times[len(l.times)/2])/2, "median-ns")
}

// An operation is one way, which is half a round trip.
func BenchmarkPingPong(b *testing.B) {
	eachSize(b, func(b *testing.B, size int) {
		x, y := newPair(b, Config{})
		laps := newLaps(b)
		defer laps.report(b)
		bothSides(b, size, func(side, turns int, out, in []byte) {
			p := []*Peer{x, y}[side]
			var send, recv Request
			for i := range turns/2 + 1 {
				tag := Tag{Op: uint64(i)}
				if p.Recv(&recv, tag, in); side == 1 {
					p.spin(&recv)
				}
				p.Send(&send, tag, out)
				p.spin(&send)
				p.spin(&recv)
				laps.mark(side)
			}
		})
	})
}

func BenchmarkBandwidth(b *testing.B) {
	eachSize(b, func(b *testing.B, size int) {
		x, y := newPair(b, Config{})
		bothSides(b, size, func(side, turns int, out, in []byte) {
			p := []*Peer{x, y}[side]
			var window [8]Request
			for i := range turns + len(window) {
				r := &window[i%len(window)]
				if i >= len(window) {
					p.spin(r)
				}
				if i < turns && side == 0 {
					p.Send(r, Tag{Op: uint64(i)}, out)
				} else if i < turns {
					p.Recv(r, Tag{Op: uint64(i)}, in)
				}
			}
		})
	})
}

// The floor for BenchmarkPingPong: one socket, with no framing and no epoll.
func BenchmarkBareSocket(b *testing.B) {
	eachSize(b, func(b *testing.B, size int) {
		conns := make(chan *net.TCPConn, 1)
		card := serve(b, Card{}, func(conn *net.TCPConn) {
			conns <- conn
			<-b.Context().Done()
		})
		near, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(card.Addresses[0]))
		require.NoError(b, err)
		defer near.Close()
		laps := newLaps(b)
		defer laps.report(b)
		var sockets [2]socket
		for i, conn := range []*net.TCPConn{near, <-conns} {
			raw, err := conn.SyscallConn()
			require.NoError(b, err)
			require.NoError(b, raw.Control(func(fd uintptr) { sockets[i].fd = int(fd) }))
		}
		bothSides(b, size, func(side, turns int, out, in []byte) {
			parts := make([][]byte, 1)
			for i := range 2 * (turns/2 + 1) {
				if i%2 == 0 {
					laps.mark(side)
				}
				move, left := (*socket).write, out
				if i%2 != side {
					move, left = (*socket).read, in
				}
				for len(left) > 0 {
					parts[0] = left
					n, _ := move(&sockets[side], parts...)
					if left = left[n:]; n == 0 {
						yield()
					}
				}
			}
		})
	})
}
