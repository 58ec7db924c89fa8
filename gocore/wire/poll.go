package wire

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Poll does what can be done without waiting. It does nothing while another goroutine
// is at work in the node.
func (n *Node) Poll() (moved bool) {
	if !n.attended.Load() {
		n.attended.Store(true)
	}
	if !n.mu.TryLock() {
		return false
	}
	moved = n.poll()
	n.unlock()
	return moved
}

func (n *Node) poll() (moved bool) {
	if n.closed {
		return false
	}
	n.collectPumps()
	ready, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(n.epoll),
		uintptr(unsafe.Pointer(&n.events)), uintptr(len(n.events)), 0, 0, 0)
	if errno != 0 {
		ready = 0
	}
	// An event may be for an earlier socket with the same number, which does no harm.
	for _, event := range n.events[:ready] {
		switch s := n.sockets[event.Fd]; {
		case s == nil:
		case s.stage == established:
			if s.link.peer.touch(); event.Events != unix.EPOLLOUT {
				s.link.read()
			}
		case s.stage == listening:
			n.accept(s)
		case s.stage == wantHello || s.stage == wantProof:
			n.answer(s)
		default:
			s.link.introduce()
		}
	}
	if len(n.offloading) > 0 {
		moved = n.pollFabric()
		n.setNap()
	}
	return n.deliver() || moved || ready > 0
}

// setNap lets sleeps grow while the fabric stalls.
func (n *Node) setNap() {
	var nap time.Duration
	if len(n.offloading) > 0 {
		nap = min(max((n.now()-n.offloadedAt)/8, time.Microsecond), 2*time.Millisecond)
	}
	n.nap.Store(int64(nap))
}

func (n *Node) shorten(most time.Duration) time.Duration {
	if nap := n.nap.Load(); nap != 0 {
		return min(most, time.Duration(nap))
	}
	return most
}

// rouse tells all who sleep of work that no socket shows.
func (n *Node) rouse() {
	n.setNap()
	n.bell.ring()
	n.unpark()
}

// Wake ends every Sleep in progress, or else the next one.
func (n *Node) Wake() { n.bell.ring() }

// Sleep returns when Poll may have work, or if since the last Sleep a request has ended,
// a handler has run, a peer has failed or Wake was called. It may return for no reason.
// The last Sleep is that of any goroutine: where several wait, use SleepSince.
func (n *Node) Sleep(most time.Duration) {
	mark := n.Mark()
	if n.slept.Swap(mark) == mark {
		n.SleepSince(mark, most)
		n.slept.Store(n.Mark())
	}
}

// Mark is for SleepSince. Take it before looking at what is waited for.
func (n *Node) Mark() uint64 { return n.bell.rings.Load() }

// SleepSince is Sleep for what has happened since Mark.
func (n *Node) SleepSince(mark uint64, most time.Duration) {
	n.bell.sleep(mark, n.epoll, n.shorten(most))
}

// Flush waits until every live peer has acknowledged all that it was sent or told.
func (n *Node) Flush(most time.Duration) {
	start := n.now()
	n.mu.Lock()
	defer n.unlock()
	for n.flushers++; n.now()-start < most; {
		mark := n.Mark()
		if n.poll(); n.prod() {
			break
		}
		n.unlock()
		n.SleepSince(mark, min(most-(n.now()-start), tick))
		n.mu.Lock()
	}
	n.flushers--
}

// prod asks for the acknowledgements that are missing.
func (n *Node) prod() (flushed bool) {
	flushed = true
	for _, p := range n.used {
		if p.Err() != nil {
			continue
		}
		behind := p.links[0].acked < p.vital
		if behind && p.prodded < p.vital {
			p.prodded = p.vital
			p.queue(header{kind: kindProd}, nil)
		}
		flushed = flushed && !behind && len(p.sends) == 0
	}
	return flushed
}
