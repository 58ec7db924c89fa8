package wire

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"dfccl/gocore/fault"
)

// A Peer is another process. From its first use it is connected and watched.
type Peer struct {
	node   *Node
	card   Card
	key    []byte
	routes []route
	err    atomic.Pointer[fault.Error]

	links     []*link // The control link, and then the lanes.
	touched   bool
	badBuffer bool // The kernel could not reach a caller's buffer.
	lastID    uint64
	sender
	receiver
	offload *offload // Nil unless both sides have a fabric that works.

	silence    time.Duration
	complained time.Duration
	tidied     uint64 // The control link's length at the last tidy.
}

// Peer returns the one Peer of a card. It opens nothing, but from now on the node
// accepts connections from that process.
func (n *Node) Peer(card Card) (*Peer, error) {
	switch {
	case card.Protocol != n.card.Protocol:
		return nil, fault.New(fault.Mismatch, "%s runs another version of dfccl: its protocol is %q, and that of %s is %q",
			card, card.Protocol, n.card, n.card.Protocol)
	case card.ID == n.card.ID:
		return nil, fault.New(fault.Invalid, "a process cannot be its own peer")
	case len(card.Secret) != secretSize || len(card.Addresses) == 0:
		return nil, fault.New(fault.Invalid, "the card of %s lacks its secret or its addresses", card)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil, errClosed
	}
	if p := n.peers[card.ID]; p != nil {
		return p, nil
	}
	p := &Peer{node: n, card: card, routes: pair(n.nics, card.Addresses)}
	if p.key = slices.Concat(n.card.Secret, card.Secret); card.ID < n.card.ID {
		p.key = slices.Concat(card.Secret, n.card.Secret)
	}
	if card.Fabric && n.card.Fabric {
		p.offload = new(offload)
	}
	n.peers[card.ID] = p
	return p, nil
}

// Card returns the card that the peer was made from.
func (p *Peer) Card() Card { return p.card }

// Watch connects now, so that Err tells of the peer's death with nothing pending.
func (p *Peer) Watch() {
	p.node.mu.Lock()
	defer p.node.unlock()
	p.touch()
}

// Err is not nil, for good, once the peer is dead, closed or cut off. Small messages
// that had arrived can still be received.
func (p *Peer) Err() error {
	if err := p.err.Load(); err != nil {
		return err
	}
	return nil
}

func (p *Peer) link(index int) *link {
	if p.links == nil {
		p.node.used = append(p.node.used, p)
		p.sends, p.ahead = map[uint64]*Request{}, map[Tag]grant{}
		p.receives, p.posted, p.early = map[uint64]*Request{}, queues{}, queues{}
	}
	for i := len(p.links); i <= index; i++ {
		p.links = append(p.links, &link{peer: p, index: i, parser: parser{lane: i > 0}})
	}
	return p.links[index]
}

// touch has advance called before the node's lock is given up.
func (p *Peer) touch() {
	if !p.touched {
		p.link(0)
		p.touched = true
		p.node.touched = append(p.node.touched, p)
	}
}

// advance dials and writes whatever is due.
func (p *Peer) advance() {
	if p.badBuffer {
		p.lose("cannot be served: a buffer for it is not in host memory")
	}
	if p.Err() != nil {
		return
	}
	control := p.links[0]
	if control.parser.parsed-p.toldParsed >= credit/4 || p.freed-p.toldFreed >= credit/4 {
		p.queue(header{kind: kindAck}, nil)
	}
	if control.up() {
		control.flush()
		control.awaitRoom(false)
	} else if control.socket == nil {
		control.dial()
	}
	if len(p.links) > 1 || p.backlog.len() > 0 {
		p.stripe()
	}
}

// queue adds a frame to the control link.
func (p *Peer) queue(h header, payload []byte) {
	p.touch()
	l := p.links[0]
	h.ack, h.freed = l.parser.parsed, p.freed
	p.toldParsed, p.toldFreed, p.owesAck = h.ack, h.freed, false
	var raw [headerSize]byte
	h.encode(&raw)
	l.log.push(raw[:]...)
	// Write first, so that the copy is made while the bytes travel.
	if len(payload) >= 4<<10 && l.up() && !l.full() {
		l.write(l.log.all()[l.sent-l.acked:], payload)
	}
	l.log.push(payload...)
	if l.queued += uint64(headerSize + len(payload)); h.kind != kindAck && h.kind != kindProd {
		p.vital = l.queued
	}
}

// end gives a request back to its caller, with no trace of it left in a link.
func (p *Peer) end(r *Request, err error) {
	if r.id != 0 {
		if p.sends[r.id] == r {
			p.retire(r)
		}
		delete(p.receives, r.id)
	}
	for _, l := range p.links {
		if l.target == r {
			l.settle()
			l.target, l.parser.into = nil, nil
		}
	}
	if r.err, r.over = err, true; !r.held {
		r.data = nil
		r.ended.Store(true)
		p.node.bell.ring()
	}
}

// endAll ends the requests of the chosen groups.
func (p *Peer) endAll(chosen func(group uint64) bool, cause error) {
	p.posted.remove(chosen, func(r *Request) { p.end(r, cause) })
	for _, table := range []map[uint64]*Request{p.sends, p.receives} {
		for _, r := range table {
			if chosen(r.tag.Group) {
				p.end(r, cause)
			}
		}
	}
	for _, l := range p.links {
		if r := l.target; r != nil && !l.spare && chosen(r.tag.Group) {
			p.end(r, cause)
		}
	}
}

func (p *Peer) lose(format string, args ...any) {
	p.fail(&fault.Error{Code: fault.Peer, Text: p.card.String() + " " + fmt.Sprintf(format, args...)})
}

func (p *Peer) fail(err *fault.Error) {
	if !p.err.CompareAndSwap(nil, err) {
		return
	}
	if p.offload != nil {
		p.closeFabric()
	}
	p.endAll(func(uint64) bool { return true }, err)
	for _, l := range p.links {
		p.node.dismiss(l.caller)
		p.node.discard(l.socket)
		l.socket, l.log, l.chunks = nil, fifo[byte]{}, fifo[chunk]{}
	}
	p.node.bell.ring()
}
