package wire

const (
	minLanes = 4
	maxLanes = 8
)

// A chunk is a frame on a lane. It points into the sender's buffer until it is known
// to have arrived.
type chunk struct {
	header     [headerSize]byte
	data       []byte // Nil once the send has ended.
	send       uint64
	start, end uint64 // In the stream.
}

var (
	zeros  [chunkLimit + 1]byte
	sealed = []byte{seal}
)

// stripe offers each lane one chunk, in turn. Lanes open as the bytes underway call
// for them, and one that is slow or down takes less or nothing.
func (p *Peer) stripe() {
	width := 0
	if p.nextToStripe() != nil {
		perLane := 2 * chunkLimit
		if len(p.node.pumps) > 0 {
			perLane = chunkLimit / 4
		}
		width = min(1+p.underway/perLane, max(minLanes, min(2*len(p.routes), maxLanes)))
		p.link(width)
	}
	lanes := p.links[1:]
	for i, first := 0, p.turn+1; i < len(lanes) && p.Err() == nil; i++ {
		l := lanes[(first+i)%len(lanes)]
		if l.socket == nil && (l.index <= width || l.acked < l.queued) {
			l.dial()
		}
		if r := p.nextToStripe(); r != nil && l.up() && l.sent == l.queued {
			l.take(r)
			p.turn = l.index - 1
		}
		if l.up() {
			l.flush()
		}
	}
	more := p.nextToStripe() != nil
	for _, l := range lanes {
		if l.up() {
			l.awaitRoom(more)
		}
	}
}

func (p *Peer) nextToStripe() *Request {
	for ; p.backlog.len() > 0; p.backlog.drop(1) {
		if r := p.sends[p.backlog.all()[0]]; r != nil && r.moved < len(r.data) {
			return r
		}
	}
	return nil
}

func (l *link) take(r *Request) {
	size := min(len(r.data)-r.moved, chunkLimit)
	c := chunk{data: r.data[r.moved:][:size], send: r.id, start: l.queued, end: l.queued + uint64(headerSize+size+1)}
	h := header{kind: kindChunk, size: size, id: r.partner, ref: uint64(r.moved)}
	h.encode(&c.header)
	l.chunks.push(c)
	l.queued = c.end
	r.moved += size
}

// writeChunk reports whether it reached the end of the chunk that sent lies in.
func (l *link) writeChunk() bool {
	chunks := l.chunks.all()
	i := len(chunks) - 1
	for chunks[i].start > l.sent {
		i--
	}
	c := &chunks[i]
	inHeader := min(l.sent-c.start, headerSize)
	inData := l.sent - c.start - inHeader
	if c.data == nil {
		l.write(c.header[inHeader:], zeros[inData:c.end-c.start-headerSize])
	} else if !l.pumpOut(c, inHeader, inData) {
		l.write(c.header[inHeader:], c.data[inData:], sealed)
	}
	return l.sent == c.end
}

// onDone also releases what each lane carried before the send's last chunk.
func (p *Peer) onDone(id uint64) {
	p.settleSend(id)
	for _, l := range p.links[1:] {
		var end uint64
		for i, chunks := 0, l.chunks.all(); i < len(chunks) && chunks[i].end <= l.sent; i++ {
			if chunks[i].send == id {
				end = chunks[i].end
			}
		}
		l.release(end)
	}
	if r := p.sends[id]; r != nil {
		p.end(r, nil)
	}
}

// retire takes a send's buffer away from the lanes.
func (p *Peer) retire(r *Request) {
	p.settleSend(r.id)
	delete(p.sends, r.id)
	if r.partner != 0 {
		p.underway -= len(r.data)
	}
	for _, l := range p.links[1:] {
		for i, chunks := 0, l.chunks.all(); i < len(chunks); i++ {
			if chunks[i].send == r.id {
				chunks[i].data = nil
			}
		}
	}
}
