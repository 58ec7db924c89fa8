package wire

import (
	"errors"

	"dfccl/gocore/fault"
)

type receiver struct {
	posted   queues              // Receives that no offer has come for.
	early    queues              // Offers that no receive has come for, as spares.
	receives map[uint64]*Request // Those that have granted.
	largest  int                 // Of all grants.

	charged, freed        uint64 // Credit, in all.
	toldParsed, toldFreed uint64
	owesAck               bool
}

// Recv starts to receive into data, which must have the length of the send.
func (p *Peer) Recv(r *Request, tag Tag, data []byte) {
	r.begin(tag, data)
	p.node.mu.Lock()
	defer p.node.unlock()
	if err := p.node.forgotten[tag.Group]; err != nil {
		p.end(r, err)
		return
	}
	p.touch()
	early, _ := p.early.pop(tag)
	switch {
	case early != nil && early.id == 0:
		p.takeEager(r, early)
	case p.Err() != nil:
		p.end(r, p.Err())
	case early != nil:
		p.takeNotice(r, early.id, early.size)
	case p.posted.push(r):
		p.grantAhead(r)
	}
	if early != nil {
		p.dropEarly(early)
	}
}

// takeEager lets the rest of an offer that is still arriving go straight to r.
func (p *Peer) takeEager(r, early *Request) {
	l := p.links[0]
	switch {
	case !p.fits(r, early.size):
	case l.target != early:
		copy(r.data, early.data)
		p.end(r, nil)
	case p.Err() != nil:
		p.end(r, p.Err())
	default:
		arrived := copy(r.data, early.data[:early.size-l.parser.left])
		l.target, l.spare, l.parser.into = r, false, r.data[arrived:]
	}
}

func (p *Peer) dropEarly(early *Request) {
	if l := p.links[0]; l.target == early {
		l.target, l.parser.into = nil, nil
	}
	if early.id == 0 {
		p.freed += cost(early.size)
		p.touch()
	}
	early.recycle()
}

func (p *Peer) takeNotice(r *Request, send uint64, size int) {
	if r.id == 0 {
		p.grant(r, send)
	}
	if p.fits(r, size) {
		r.partner = send
		p.landed(r, 0)
	}
}

func (p *Peer) fits(r *Request, size int) bool {
	if size == len(r.data) {
		return true
	}
	p.end(r, fault.New(fault.Mismatch, "%s sent %d bytes to a receive of %d", p.card, size, len(r.data)))
	return false
}

// grantAhead is only for the first receive of a tag, which takes the tag's next offer.
func (p *Peer) grantAhead(r *Request) {
	if r != nil && len(r.data) > eagerLimit {
		p.grant(r, 0)
	}
}

func (p *Peer) grant(r *Request, send uint64) {
	p.lastID++
	r.id = p.lastID
	p.receives[r.id] = r
	p.largest = max(p.largest, len(r.data))
	p.queue(header{kind: kindGrant, tag: r.tag, size: len(r.data), id: r.id, ref: send}, nil)
}

// landed also waits for the notice, which the payload may overtake after a grant ahead.
func (p *Peer) landed(r *Request, size int) {
	if r.moved += size; r.moved == len(r.data) && r.partner != 0 {
		p.queue(header{kind: kindDone, id: r.partner}, nil)
		p.end(r, nil)
	}
}

func (p *Peer) onOffer(h *header) error {
	l, eager := p.links[0], h.kind == kindEager
	if eager {
		if p.charged += cost(h.size); p.charged-p.freed > credit {
			return errors.New("it sent beyond its credit")
		}
	} else if h.id == 0 {
		return errors.New("a notice with no id")
	}
	r, next := p.posted.pop(h.tag)
	if r == nil && p.node.forgotten[h.tag.Group] == nil {
		if l.parser.left > eagerLimit {
			return errors.New("a large payload that has no grant")
		}
		early := spare(h.tag, l.parser.left)
		if p.early.push(early); eager {
			l.target, l.spare = early, true
		} else {
			early.id, early.size = h.id, h.size
		}
		return nil
	}
	if eager {
		p.freed += cost(h.size)
	}
	switch {
	case r == nil:
	case !eager:
		p.takeNotice(r, h.id, h.size)
	case p.fits(r, h.size):
		l.target = r
	}
	p.grantAhead(next)
	return nil
}

func (l *link) begin(h *header) (into []byte, err error) {
	p := l.peer
	l.target, l.spare = nil, false
	if h.kind == kindChunk {
		r := p.receives[h.id]
		if r == nil {
			return nil, nil
		}
		if h.size > len(r.data) || h.ref > uint64(len(r.data)-h.size) {
			return nil, errors.New("a chunk beyond its receive")
		}
		l.target = r
		return r.data[h.ref:][:h.size], nil
	}
	if h.ack > l.queued || h.freed > p.spent {
		return nil, errors.New("it acknowledged more than was sent")
	}
	switch p.onCounts(h); h.kind {
	case kindEager, kindNotice:
		err = p.onOffer(h)
	case kindTell, kindHandle:
		l.target, l.spare = spare(h.tag, h.size), true
	case kindGrant:
		p.onGrant(h)
	case kindDone:
		p.onDone(h.id)
	case kindProd:
		p.queue(header{kind: kindAck}, nil)
	case kindAck:
		if p.node.flushers > 0 {
			p.node.bell.ring()
		}
	case kindInvite, kindPosted, kindRetreat:
		err = p.onFabricFrame(h, nil)
	}
	if l.target != nil {
		into = l.target.data
	}
	return into, err
}

func (l *link) finish(h *header, sound bool) error {
	p, r := l.peer, l.target
	l.target = nil
	if l.index == 0 && h.kind != kindAck && p.toldParsed < l.parser.parsed {
		p.owesAck = true
	}
	switch {
	case r == nil:
	case h.kind == kindChunk && sound:
		p.landed(r, h.size)
	case h.kind == kindEager && !l.spare:
		p.end(r, nil)
	case h.kind == kindTell:
		r.from = p
		return p.node.onTell(r)
	case h.kind == kindHandle:
		return p.onFabricFrame(h, r.data)
	}
	return nil
}
