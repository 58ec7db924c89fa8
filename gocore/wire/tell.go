package wire

import "fmt"

// maxUnheard bounds the control messages that a node keeps for groups with no handler.
const maxUnheard = 32 << 20

type mailroom struct {
	handlers   map[uint64]func(*Peer, []byte)
	inbox      list
	unheard    queues
	kept       uint64 // The cost of unheard.
	delivering bool
}

// Tell sends a copy of a control message, of at most MaxTell bytes. Control messages
// arrive in order, and wait behind nothing but other small frames.
func (p *Peer) Tell(group uint64, body []byte) {
	p.node.mu.Lock()
	defer p.node.unlock()
	if len(body) > MaxTell {
		p.lose("cannot be told %d bytes: the limit is %d", len(body), MaxTell)
	}
	if p.Err() == nil {
		p.queue(header{kind: kindTell, tag: Tag{Group: group}, size: len(body)}, body)
	}
}

// Listen sets the handler of a group's control messages, those already here included.
// Handlers run one at a time, inside Poll or on the node's goroutine, and may call the
// node. The body is valid only for the call.
func (n *Node) Listen(group uint64, handler func(from *Peer, body []byte)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.forgotten[group] == nil && !n.closed {
		n.handlers[group] = handler
		n.takeUnheard(group, n.inbox.push)
		n.rouse()
	}
}

func (n *Node) takeUnheard(group uint64, each func(*Request)) {
	n.unheard.remove(only(group), func(message *Request) {
		n.kept -= cost(cap(message.data))
		each(message)
	})
}

func (n *Node) onTell(message *Request) error {
	switch group := message.tag.Group; {
	case n.forgotten[group] != nil:
		message.recycle()
	case n.handlers[group] != nil:
		n.inbox.push(message)
	case n.kept+cost(cap(message.data)) > maxUnheard:
		return fmt.Errorf("more than %d MiB of control messages wait for groups that do not exist here", maxUnheard>>20)
	default:
		n.kept += cost(cap(message.data))
		message.tag = Tag{Group: group}
		n.unheard.push(message)
	}
	return nil
}

// deliver gives up the lock around each handler.
func (n *Node) deliver() (moved bool) {
	if n.delivering || n.inbox.head == nil {
		return false
	}
	n.delivering = true
	for n.inbox.head != nil {
		message := n.inbox.pop()
		if handler := n.handlers[message.tag.Group]; handler != nil {
			n.unlock()
			handler(message.from, message.data)
			n.bell.ring()
			n.mu.Lock()
		}
		message.recycle()
	}
	n.delivering = false
	return true
}
