package wire

import (
	"cmp"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

const (
	tick = 250 * time.Millisecond
	// standBack is how long the goroutine leaves the sockets to a caller who has polled.
	standBack = time.Millisecond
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
		n.mu.Lock()
		n.parked = false
		moved := !attended && n.poll()
		if n.closed {
			n.mu.Unlock()
			break
		}
		if n.now() >= n.due {
			n.tend()
		}
		parked = !attended && !moved
		due, complaints := n.due, n.complaints
		n.parked, n.complaints = parked, nil
		n.unlock()
		for _, line := range complaints {
			n.config.Log(line)
		}
		if attended {
			n.kick.wait(-1, standBack)
		} else if parked {
			n.kick.wait(n.epoll, n.shorten(due-n.now()))
		}
	}
	n.bell.close()
	_ = unix.Close(int(n.kick))
	_ = unix.Close(n.epoll)
}

func (n *Node) alarm(at time.Duration) {
	if at < n.due {
		if n.due = at; n.parked {
			n.parked = false
			n.kick.signal()
		}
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
	n.due = n.ticked + tick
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
				l.broke(errSilent)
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
