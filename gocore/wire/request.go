package wire

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// A Tag pairs a send with a receive. Those with the same tag pair up in order.
type Tag struct{ Group, Op, Part uint64 }

// A Request follows one send or receive. The caller owns it, and must leave it and
// its buffer alone until it has ended. Then it may be used again.
type Request struct {
	ended atomic.Bool
	err   error
	transfer
}

type transfer struct {
	tag     Tag
	data    []byte
	next    *Request
	id      uint64 // Nonzero once it is in its peer's table of large transfers.
	partner uint64 // The id at the other end, once they are paired.
	moved   int    // Bytes given to lanes, or received.
	size    int    // Of an early offer.
	from    *Peer  // Of a control message.
	held    bool   // The fabric has the buffer.
	over    bool   // It ends as soon as the fabric lets go.
}

// Done reports whether the request has ended, and how.
func (r *Request) Done() (ended bool, err error) {
	if !r.ended.Load() {
		return false, nil
	}
	return true, r.err
}

func (r *Request) begin(tag Tag, data []byte) {
	r.ended.Store(false)
	r.transfer = transfer{tag: tag, data: data}
}

// Spares, by the bit length of their capacity, hold what arrives before it has a place.
var spares [18]sync.Pool

func spare(tag Tag, size int) *Request {
	class := bits.Len(uint(max(size, 1) - 1))
	r, ok := spares[class].Get().(*Request)
	if !ok {
		r = &Request{data: make([]byte, 1<<class)}
	}
	r.transfer = transfer{tag: tag, data: r.data[:size], size: size}
	return r
}

func (r *Request) recycle() {
	r.next, r.from = nil, nil
	spares[bits.Len(uint(cap(r.data)-1))].Put(r)
}

// A list links requests through next, so each is in one list at most.
type list struct{ head, tail *Request }

func (l *list) push(r *Request) {
	if l.head == nil {
		l.head = r
	} else {
		l.tail.next = r
	}
	l.tail = r
}

func (l *list) pop() *Request {
	r := l.head
	if r != nil {
		l.head, r.next = r.next, nil
	}
	return r
}

// queues has no empty lists.
type queues map[Tag]list

func (q queues) push(r *Request) (first bool) {
	l := q[r.tag]
	l.push(r)
	q[r.tag] = l
	return l.head == r
}

func (q queues) pop(tag Tag) (first, second *Request) {
	l, ok := q[tag]
	if !ok {
		return nil, nil
	}
	if first = l.pop(); l.head == nil {
		delete(q, tag)
	} else {
		q[tag] = l
	}
	return first, l.head
}

// remove hands over the requests of the chosen groups.
func (q queues) remove(chosen func(group uint64) bool, each func(*Request)) {
	for tag, l := range q {
		if chosen(tag.Group) {
			delete(q, tag)
			for l.head != nil {
				each(l.pop())
			}
		}
	}
}
