package wire

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// offload carries a peer's large payloads through the fabric. The sender fixes their
// order, and only granted sends enter it, so an unmatched one never holds up a channel.
type offload struct {
	out, in pipe
	invited bool
	busy    bool  // The peer is in the node's offloading.
	failure error // Why this side has retreated.
}

type pipe struct {
	pending Pending
	channel Channel
	held    list // All are posted, once there is a channel.
}

func (e *pipe) opened() bool { return e.pending != nil || e.channel != nil }
func (e *pipe) idle() bool   { return e.pending == nil && e.held.head == nil }

func (p *Peer) sendByFabric(r *Request) {
	if p.offload.failure != nil {
		return // It waits for onRetreat.
	}
	if !p.offload.invited {
		p.offload.invited = true
		p.queue(header{kind: kindInvite}, nil)
	}
	p.queue(header{kind: kindPosted, id: r.partner, size: len(r.data)}, nil)
	p.hold(&p.offload.out, r)
}

func (p *Peer) hold(e *pipe, r *Request) {
	r.held = true
	if e.held.push(r); e.channel != nil {
		e.channel.Post(r.data)
	}
	p.engage()
}

func (p *Peer) engage() {
	if n := p.node; !p.offload.busy {
		p.offload.busy, n.offloadedAt = true, n.now()
		if n.offloading = append(n.offloading, p); len(n.offloading) == 1 {
			n.rouse()
		}
	}
}

func (p *Peer) onFabricFrame(h *header, handle []byte) error {
	o, fabric := p.offload, p.node.config.Fabric
	switch {
	case o != nil && h.kind == kindRetreat:
		p.onRetreat()
		return nil
	case o != nil && o.failure != nil:
		return nil
	case o != nil && h.kind == kindInvite && !o.in.opened():
		pending, handle, err := fabric.Listen()
		if err != nil {
			p.retreat(fmt.Errorf("listening: %w", err))
			return nil
		}
		o.in.pending = pending
		p.queue(header{kind: kindHandle, size: len(handle)}, handle)
	case o != nil && h.kind == kindHandle && o.invited && !o.out.opened():
		pending, err := fabric.Connect(handle)
		if err != nil {
			p.retreat(fmt.Errorf("connecting: %w", err))
			return nil
		}
		o.out.pending = pending
	case o != nil && h.kind == kindPosted && o.in.opened() && h.size <= p.largest:
		r := p.receives[h.id]
		if r == nil { // Forgotten, but the channel needs a buffer to stay in step.
			r = &Request{data: make([]byte, h.size), over: true}
		} else if r.held || r.partner == 0 || h.size != len(r.data) {
			return errors.New("a fabric payload that fits no receive")
		}
		p.hold(&o.in, r)
	default:
		return errors.New("a stray fabric frame")
	}
	p.engage()
	return nil
}

func (n *Node) pollFabric() (moved bool) {
	n.offloading = slices.DeleteFunc(n.offloading, func(p *Peer) bool {
		o := p.offload
		if o == nil {
			return true
		}
		for _, e := range [...]*pipe{&o.out, &o.in} {
			progressed, err := p.pollPipe(e)
			if moved = moved || progressed; err != nil {
				p.retreat(err)
			}
		}
		o.busy = !o.out.idle() || !o.in.idle()
		return !o.busy
	})
	if moved {
		n.offloadedAt = n.now()
	}
	return moved
}

func (p *Peer) pollPipe(e *pipe) (moved bool, err error) {
	if e.pending != nil {
		channel, err := e.pending.Poll()
		if channel == nil || err != nil {
			return false, err
		}
		e.pending, e.channel, moved = nil, channel, true
		for r := e.held.head; r != nil; r = r.next {
			channel.Post(r.data)
		}
	}
	if e.channel == nil || e.held.head == nil {
		return moved, nil
	}
	finished, err := e.channel.Poll()
	for range finished {
		// A send still waits for the receiver's word: the fabric's may mean only "copied".
		if r := e.held.pop(); !p.letGo(r) && e == &p.offload.in {
			p.landed(r, len(r.data))
		}
	}
	return moved || finished > 0, err
}

func (p *Peer) letGo(r *Request) (ended bool) {
	if r.held = false; !r.over {
		return false
	}
	p.end(r, r.err)
	return true
}

// retreat leaves the fabric for the lanes. An error there says nothing of the peer, since a
// plugin's connections share queues and endpoints, and one peer's death can fail them all.
func (p *Peer) retreat(cause error) {
	if p.offload.failure == nil {
		p.offload.failure = cause
		p.closeFabric()
		p.queue(header{kind: kindRetreat}, nil)
	}
}

// onRetreat repeats the granted sends that are left. The peer has reported all that it got
// through the fabric, which no longer has the buffers of the rest.
func (p *Peer) onRetreat() {
	p.retreat(errors.New("it failed at that end"))
	p.node.complain(new(time.Duration), "using TCP in place of the fabric for %s: %v", p.card, p.offload.failure)
	p.offload = nil
	for id, r := range p.sends {
		if r.partner != 0 {
			p.backlog.push(id)
		}
	}
}

func (p *Peer) closeFabric() {
	for _, e := range [...]*pipe{&p.offload.out, &p.offload.in} {
		if e.pending != nil {
			e.pending.Close()
		}
		if e.channel != nil {
			e.channel.Close()
		}
		for e.held.head != nil {
			p.letGo(e.held.pop())
		}
		*e = pipe{}
	}
}
