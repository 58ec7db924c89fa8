package wire

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// lookahead is how much is read before it is known where it goes. Copying that
	// costs less than a second system call.
	lookahead = 16 << 10
	// readBudget keeps one link from holding the node's lock for long.
	readBudget = 2 * chunkLimit
)

// A link is a two-way stream that resumes on a new connection where the old one broke.
type link struct {
	peer       *Peer
	index      int     // 0 for the control link.
	socket     *socket // Established, or being dialled from here.
	caller     *socket // Being dialled from there.
	generation uint64  // How many connections it has had.

	// Offsets in the outgoing stream. The bytes from acked to queued are in log on the
	// control link, and in chunks on a lane.
	acked, sent, queued uint64
	log                 fifo[byte]
	chunks              fifo[chunk]

	parser parser
	target *Request // Whose buffer the incoming payload fills.
	spare  bool     // The target is ours.

	detours                int
	pause, waited, retryAt time.Duration
	cause                  error // Of the last failed dial.
	checkAt                time.Duration
}

func (l *link) up() bool { return l.socket != nil && l.socket.stage == established }

// settle brings the parser up to date, and gets its buffer back.
func (l *link) settle() {
	if l.socket != nil {
		l.socket.reader.settle()
	}
}

// needed reports whether the peer cannot do without the link.
func (l *link) needed() bool {
	if l.index == 0 || l.acked < l.queued {
		return true
	}
	for _, lane := range l.peer.links[1:] {
		if lane.up() {
			return false
		}
	}
	return l.peer.backlog.len() > 0
}

func (l *link) resume(parsed uint64) {
	p := l.peer
	if l.generation++; l.generation > 1 {
		p.node.stats.Reconnects++
	}
	l.socket.stage = established
	l.pause, l.waited, l.retryAt, l.cause, p.silence = 0, 0, 0, nil, 0
	if parsed < l.acked || parsed > l.queued {
		p.lose("broke the protocol: it resumed at byte %d, outside %d to %d", parsed, l.acked, l.queued)
		return
	}
	l.sent = parsed
	l.release(parsed)
	p.touch()
}

// release lets go of the stream up to an offset that the peer has parsed.
func (l *link) release(offset uint64) {
	if offset <= l.acked {
		return
	}
	if l.index == 0 {
		l.log.drop(int(offset - l.acked))
	}
	for l.chunks.len() > 0 && l.chunks.all()[0].end <= offset {
		l.chunks.all()[0].data = nil
		l.chunks.drop(1)
	}
	l.acked, l.sent = offset, max(l.sent, offset)
}

// write leaves a broken connection to read, which first takes what has arrived.
func (l *link) write(parts ...[]byte) {
	sent, errno := l.socket.write(parts...)
	l.sent += uint64(sent)
	l.peer.node.stats.BytesSent += uint64(sent)
	if errno == unix.EFAULT {
		l.peer.badBuffer = true
	}
}

func (l *link) flush() {
	if l.index == 0 && l.sent < l.queued {
		l.write(l.log.all()[l.sent-l.acked:])
	}
	for more := l.index > 0; more && l.sent < l.queued && l.socket.writer == nil; {
		more = l.writeChunk()
	}
}

func (l *link) full() bool { return l.socket.events&unix.EPOLLOUT != 0 }

// awaitRoom has Poll come back when the link can take what is left, or more.
func (l *link) awaitRoom(more bool) {
	events := uint32(unix.EPOLLIN)
	if more || l.sent < l.queued {
		events |= unix.EPOLLOUT
	}
	l.peer.node.await(l.socket, events)
}

// abandon ends a quiet connection. If this process was held up, the kernel may still
// have the last words of a peer that has exited since.
func (l *link) abandon() {
	l.peer.touch()
	for l.up() {
		parsed := l.parser.parsed
		if l.read(); l.parser.parsed == parsed {
			break
		}
	}
	if l.socket != nil {
		l.broke(errSilent)
	}
}

func (l *link) read() {
	n := l.peer.node
	for total := 0; total < readBudget && l.socket.reader == nil && !l.pumpIn(); {
		room := len(l.parser.into)
		got, errno := l.socket.read(l.parser.into, n.scratch[:])
		switch {
		case errno == unix.EAGAIN:
			return
		case errno == unix.EFAULT:
			l.peer.badBuffer = true
			return
		case got == 0:
			l.broke(hangUp(errno))
			return
		}
		n.stats.BytesReceived += uint64(got)
		direct := min(got, room)
		if err := l.parser.feed(direct, n.scratch[:got-direct], l); err != nil {
			l.peer.lose("cannot be served: %v", err)
			return
		}
		if got < room+lookahead {
			return
		}
		total += got
	}
}
