package wire

import (
	"cmp"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	tick = 250 * time.Millisecond
	// standBack is how long the goroutine leaves the sockets to a caller who has polled.
	standBack = time.Millisecond
	// shortestRest keeps it at a fabric that has just moved: Go's timers take a millisecond.
	shortestRest = 50 * time.Microsecond
	// A connection that is quiet for this long is replaced. Its kernel may have backed off
	// from a full window or a loss, and would take minutes to find out more. A new
	// connection is answered, and then kept alive, even for a process that is stopped.
	quietLimit = 3 * time.Second
	// A peer is cut off when none of its connections has been answered for this long.
	silenceLimit   = 7 * time.Second
	complaintEvery = 5 * time.Second
)

// run is the node's goroutine, which ends after Close. It keeps the timers, and polls
// when no caller does.
func (n *Node) run() {
	for parked := false; ; {
		attended := n.attended.Swap(false) || parked && n.bell.sleepers.Load() > 0
		if attended && !parked && n.untilDue() > 0 {
			time.Sleep(standBack)
			continue
		}
		n.mu.Lock()
		n.parked = false
		moved := !attended && n.poll()
		if n.closed {
			n.mu.Unlock()
			break
		}
		if n.untilDue() <= 0 {
			n.tend()
		}
		rest := n.shorten(n.untilDue())
		if parked = !attended && !moved && rest >= shortestRest; parked {
			n.perch.limit(rest)
		}
		complaints := n.complaints
		n.parked, n.complaints = parked, nil
		n.unlock()
		for _, line := range complaints {
			n.config.Log(line)
		}
		switch {
		case attended:
			time.Sleep(standBack)
		case parked:
			n.perch.wait()
		default:
			runtime.Gosched()
		}
	}
	n.bell.close()
	_ = n.perch.file.Close()
	_ = unix.Close(n.epoll)
}

func (n *Node) untilDue() time.Duration { return time.Duration(n.due.Load()) - n.now() }

func (n *Node) alarm(at time.Duration) {
	if int64(at) < n.due.Load() {
		n.due.Store(int64(at))
		n.unpark()
	}
}

func (n *Node) unpark() {
	if n.parked {
		n.parked = false
		n.perch.limit(0)
	}
}

func (n *Node) complain(next *time.Duration, format string, args ...any) {
	if now := n.now(); now >= *next && n.config.Log != nil {
		*next = now + complaintEvery
		n.complaints = append(n.complaints, fmt.Sprintf(format, args...))
	}
}

func (n *Node) tend() {
	now := n.now()
	if elapsed := now - n.ticked; elapsed >= tick {
		n.ticked = now
		n.bell.trim()
		for _, s := range n.listeners {
			n.await(s, unix.EPOLLIN)
		}
		for len(n.strangers) > 0 && now-n.strangers[0].since > strangerLimit {
			n.dismiss(n.strangers[0])
		}
		for _, p := range n.used {
			// Time for which this process was stopped is not held against a peer.
			p.tend(now, min(elapsed, 2*tick))
		}
	}
	n.due.Store(int64(n.ticked + tick))
	for _, p := range n.used {
		for _, l := range p.links {
			if l.socket == nil && p.Err() == nil {
				p.touch()
			}
		}
	}
}

func (p *Peer) tend(now, elapsed time.Duration) {
	p.silence += elapsed
	for _, l := range p.links {
		switch s := l.socket; {
		case s == nil:
		case s.stage == connecting:
			if now-s.since > dialLimit {
				if l.introduce(); l.socket == s && s.stage == connecting {
					l.broke(errSilent)
				}
			}
		case now >= l.checkAt:
			quiet := s.quiet()
			p.silence, l.checkAt = min(p.silence, quiet), now+quietLimit-quiet
			if quiet >= quietLimit {
				l.abandon()
			} else if l.index == 0 {
				p.tidy()
			}
		}
	}
	if p.Err() != nil {
		return
	}
	if p.silence >= silenceLimit {
		p.lose("is dead or cut off: nothing heard for %v (%v)", silenceLimit, cmp.Or(p.links[0].cause, errSilent))
	} else if p.owesAck {
		p.queue(header{kind: kindAck}, nil)
	}
}

// tidy frees the buffers of a peer that has been sent nothing since the last time.
func (p *Peer) tidy() {
	control := p.links[0]
	if p.tidied == control.queued {
		control.log.shrink()
		p.flying.shrink()
	}
	p.tidied = control.queued
}
