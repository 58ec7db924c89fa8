package wire

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// pumpLeast is the smallest payload that is worth handing over.
	pumpLeast = 32 << 10
	// A pump polls for this long after its last load, and for pumpPatience at a socket that is not ready.
	pumpAwake    = 500 * time.Microsecond
	pumpPatience = 20 * time.Microsecond
)

// The states of a pump. Its goroutine owns the load while it is running, and the node's lock otherwise.
const (
	pumpAsleep = iota
	pumpIdle
	pumpLoaded
	pumpRunning
	pumpDone
)

// A pump is a thread that moves part of one chunk through a socket, since one thread cannot fill
// a fast network. It never ends a frame that it reads and acts on no error, so its work can be
// collected at any point under the node's lock. Whoever takes away its buffer or its socket, or
// tells the peer how far the link has read, must first settle it.
type pump struct {
	state    atomic.Int32
	recalled atomic.Bool
	wake     chan struct{}
	load
}

type load struct {
	socket *socket // Nil if there is none.
	send   uint64  // Whose chunk it writes, or 0 if it reads.
	header [headerSize]byte
	parts  [3][]byte
	moved  int
	failed bool
}

func (n *Node) startPumps() {
	for range n.config.Pumps {
		p := &pump{wake: make(chan struct{}, 1)}
		n.pumps = append(n.pumps, p)
		go p.run()
	}
}

// run ends when wake is closed.
func (p *pump) run() {
	for range p.wake {
		p.state.CompareAndSwap(pumpAsleep, pumpIdle)
		for busyAt := time.Now(); ; {
			if p.state.CompareAndSwap(pumpLoaded, pumpRunning) {
				p.move()
				p.state.Store(pumpDone)
				busyAt = time.Now()
			} else if time.Since(busyAt) < pumpAwake {
				_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
			} else if p.state.CompareAndSwap(pumpIdle, pumpAsleep) || p.state.CompareAndSwap(pumpDone, pumpAsleep) {
				break
			}
		}
	}
}

func (p *pump) move() {
	through := p.socket.read
	if p.send != 0 {
		through = p.socket.write
	}
	for movedAt := time.Now(); len(p.parts[0])+len(p.parts[1])+len(p.parts[2]) > 0 && !p.recalled.Load(); {
		moved, errno := through(p.parts[:]...)
		if moved == 0 {
			if p.failed = errno != unix.EAGAIN; p.failed || time.Since(movedAt) > pumpPatience {
				return
			}
			continue
		}
		p.moved, movedAt = p.moved+moved, time.Now()
		for i, part := range p.parts {
			taken := min(moved, len(part))
			p.parts[i], moved = part[taken:], moved-taken
		}
	}
}

// freePump returns a pump that can start at once. Waking one takes longer than moving a chunk,
// so that is for the next time.
func (s *socket) freePump(bytes int) *pump {
	if bytes < pumpLeast || s.link.index == 0 || s.failed {
		return nil
	}
	var sleeper *pump
	for _, p := range s.link.peer.node.pumps {
		switch state := p.state.Load(); {
		case p.socket != nil:
		case state == pumpIdle:
			return p
		case len(p.wake) == 0:
			sleeper = p
		}
	}
	if sleeper != nil {
		sleeper.wake <- struct{}{}
	}
	return nil
}

// start reports false if the pump has fallen asleep meanwhile.
func (p *pump) start() bool {
	if p.recalled.Store(false); p.state.CompareAndSwap(pumpIdle, pumpLoaded) {
		*p.place() = p
		return true
	}
	p.load = load{}
	return false
}

func (p *pump) place() **pump {
	if p.send != 0 {
		return &p.socket.writer
	}
	return &p.socket.reader
}

// pumpIn reports whether a pump has taken on the payload that is arriving.
func (l *link) pumpIn() bool {
	p := l.socket.freePump(len(l.parser.into))
	if p == nil {
		return false
	}
	p.load = load{socket: l.socket, parts: [3][]byte{l.parser.into}}
	return p.start()
}

// pumpOut is pumpIn for what is left of a chunk.
func (l *link) pumpOut(c *chunk, inHeader, inData uint64) bool {
	p := l.socket.freePump(len(c.data) - int(inData))
	if p == nil {
		return false
	}
	p.load = load{socket: l.socket, send: c.send, header: c.header}
	p.parts = [3][]byte{p.header[inHeader:], c.data[inData:], sealed}
	return p.start()
}

// collect takes in what a pump has moved, and reports false if it is still at work.
func (p *pump) collect() bool {
	if !p.state.CompareAndSwap(pumpDone, pumpIdle) && p.state.Load() > pumpIdle {
		return false
	}
	l := p.socket.link
	if stats := &l.peer.node.stats; p.send != 0 {
		l.sent += uint64(p.moved)
		stats.BytesSent += uint64(p.moved)
	} else {
		l.parser.advance(p.moved)
		stats.BytesReceived += uint64(p.moved)
	}
	p.socket.failed = p.socket.failed || p.failed
	*p.place(), p.load = nil, load{}
	return true
}

// settle takes nil too. It waits for one system call at most, which does not block.
func (p *pump) settle() {
	if p == nil {
		return
	}
	p.recalled.Store(true)
	for p.state.CompareAndSwap(pumpLoaded, pumpIdle); !p.collect(); {
		runtime.Gosched()
	}
}

// collectPumps needs no wake-up: a socket that a pump has left something to do at is ready.
func (n *Node) collectPumps() {
	for _, p := range n.pumps {
		if p.socket != nil {
			p.collect()
		}
	}
}

// settleSend gets a send's buffer back from the pumps.
func (p *Peer) settleSend(id uint64) {
	for _, pump := range p.node.pumps {
		if pump.socket != nil && pump.send == id && pump.socket.link.peer == p {
			pump.settle()
		}
	}
}
