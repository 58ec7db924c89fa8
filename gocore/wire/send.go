package wire

import "cmp"

// credit bounds what a peer may have to keep of offers that it has no receive for.
const credit = 512 << 10

// cost counts the bookkeeping too, so that empty messages are bounded.
func cost(size int) uint64 { return uint64(size) + 128 }

type sender struct {
	spent, refunded uint64              // Credit, in all.
	sends           map[uint64]*Request // Those that gave notice.
	flying          fifo[offer]         // Offers that the peer is not known to have parsed.
	ahead           map[Tag]grant       // For the tag's next send.
	vital           uint64              // Where the last frame that Flush waits for ends.
	prodded         uint64

	backlog  fifo[uint64] // Granted sends that have bytes left for the lanes.
	underway int          // Bytes of all granted sends.
	turn     int          // The lane that took the last chunk.
}

type offer struct {
	tag Tag
	id  uint64 // Of a notice.
	end uint64 // Of its header, in the stream.
}

type grant struct {
	id   uint64
	size int
}

// Send starts to send data. A small send with credit has ended when Send returns. Any
// other ends once the peer has all of it.
func (p *Peer) Send(r *Request, tag Tag, data []byte) {
	r.begin(tag, data)
	p.node.mu.Lock()
	defer p.node.unlock()
	if err := cmp.Or(p.node.forgotten[tag.Group], p.Err()); err != nil {
		p.end(r, err)
		return
	}
	o := offer{tag: tag, end: p.link(0).queued + headerSize}
	limit := eagerLimit
	g, granted := p.ahead[tag]
	if granted {
		if delete(p.ahead, tag); p.offload == nil {
			limit = grantedLimit
		}
	}
	if len(data) <= limit && p.spent+cost(len(data))-p.refunded <= credit {
		p.spent += cost(len(data))
		p.flying.push(o)
		p.queue(header{kind: kindEager, tag: tag, size: len(data)}, data)
		p.end(r, nil)
		return
	}
	p.lastID++
	r.id, o.id = p.lastID, p.lastID
	p.sends[r.id] = r
	p.flying.push(o)
	p.queue(header{kind: kindNotice, tag: tag, size: len(data), id: r.id}, nil)
	if granted {
		p.start(r, g)
	}
}

// onGrant finds the offer that the receiver pairs with the granting receive. For a
// grant ahead that is the tag's first offer after those that the grant acknowledges.
func (p *Peer) onGrant(h *header) {
	g, id := grant{h.id, h.size}, h.ref
	if id == 0 {
		flying := p.flying.all()
		for len(flying) > 0 && flying[0].tag != h.tag {
			flying = flying[1:]
		}
		if len(flying) > 0 {
			id = flying[0].id
		} else if p.node.forgotten[h.tag.Group] == nil {
			p.ahead[h.tag] = g
		}
	}
	if r := p.sends[id]; r != nil && r.partner == 0 {
		p.start(r, g)
	}
}

func (p *Peer) start(r *Request, g grant) {
	if g.size != len(r.data) {
		p.end(r, nil) // The receive reports it.
		return
	}
	r.partner = g.id
	p.underway += len(r.data)
	switch {
	case len(r.data) == 0:
	case p.offload != nil:
		p.sendByFabric(r)
	default:
		p.backlog.push(r.id)
	}
}

// onCounts takes what every frame of the control link says.
func (p *Peer) onCounts(h *header) {
	p.refunded = h.freed
	p.links[0].release(h.ack)
	for p.flying.len() > 0 && p.flying.all()[0].end <= h.ack {
		p.flying.drop(1)
	}
}
