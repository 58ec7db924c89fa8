package wire

import (
	"encoding/binary"
	"fmt"
)

const (
	headerSize = 64
	eagerLimit = 64 << 10
	chunkLimit = 512 << 10
	// grantedLimit is the most that goes eagerly to a receive that has granted ahead.
	grantedLimit = 256 << 10
	// MaxTell is the size of the longest control message.
	MaxTell = 64 << 10
)

type kind uint8

const (
	kindEager   kind = iota + 1 // An offer with its payload.
	kindNotice                  // An offer without, by send id.
	kindGrant                   // Receive id has room for send ref, or with 0 for the tag's next offer.
	kindChunk                   // Payload for receive id at offset ref, and then a seal.
	kindDone                    // All of send id has arrived.
	kindTell                    // A control message.
	kindAck                     // Only the counts that every header has.
	kindProd                    // Asks for those counts now.
	kindInvite                  // Asks for a fabric handle.
	kindHandle                  // Brings it.
	kindPosted                  // The next buffer in the fabric is for receive id.
	kindRetreat                 // The sender of this has let go of the fabric, for good.
)

// A chunk is sound only if this byte follows it. A sender that loses its buffer in
// the middle of a chunk sends zeros for the rest, the seal included.
const seal = 1

type header struct {
	kind    kind
	size    int
	tag     Tag
	id, ref uint64
	ack     uint64 // Bytes of the control link that the sender of this frame had parsed.
	freed   uint64 // Credit that it has given back, in all.
}

func (h *header) encode(b *[headerSize]byte) {
	words := [...]uint64{uint64(h.size)<<8 | uint64(h.kind), h.tag.Group, h.tag.Op, h.tag.Part, h.id, h.ref, h.ack, h.freed}
	for i, word := range words {
		binary.LittleEndian.PutUint64(b[8*i:], word)
	}
}

func (h *header) decode(b *[headerSize]byte) {
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(b[8*i:]) }
	*h = header{kind(b[0]), int(word(0) >> 8), Tag{word(1), word(2), word(3)}, word(4), word(5), word(6), word(7)}
}

// payload returns how many bytes follow the header, not counting a seal.
func (h *header) payload(lane bool) (int, error) {
	if h.kind < kindEager || h.kind > kindRetreat || lane != (h.kind == kindChunk) {
		return 0, fmt.Errorf("a stray frame of kind %d", h.kind)
	}
	var limit int
	switch h.kind {
	case kindEager:
		limit = grantedLimit
	case kindChunk:
		limit = chunkLimit
	case kindTell, kindHandle:
		limit = MaxTell
	default:
		return 0, nil
	}
	if h.size > limit {
		return 0, fmt.Errorf("a frame of kind %d with %d bytes", h.kind, h.size)
	}
	return h.size, nil
}

// A sink gets each frame as a begin and then a finish.
type sink interface {
	// begin returns a buffer of the payload's length, or nil to drop the payload.
	begin(h *header) ([]byte, error)
	finish(h *header, sound bool) error
}

// A parser cuts a stream into frames, however the stream is split into reads.
type parser struct {
	lane   bool
	parsed uint64
	raw    [headerSize]byte
	have   int // Bytes of raw.
	header header
	left   int    // Of the payload.
	into   []byte // Where that goes, or nil.
}

// feed takes the stream's next bytes, of which the first direct are already in into.
func (p *parser) feed(direct int, b []byte, s sink) (err error) {
	p.advance(direct)
	for {
		if p.have < headerSize {
			n := copy(p.raw[p.have:], b)
			b, p.have, p.parsed = b[n:], p.have+n, p.parsed+uint64(n)
			if p.have < headerSize {
				return nil
			}
			p.header.decode(&p.raw)
			if p.left, err = p.header.payload(p.lane); err != nil {
				return err
			}
			if p.into, err = s.begin(&p.header); err != nil {
				return err
			}
		}
		n := min(p.left, len(b))
		copy(p.into, b[:n])
		p.advance(n)
		if b = b[n:]; p.left > 0 || p.lane && len(b) == 0 {
			return nil
		}
		sound := true
		if p.lane {
			sound, b = b[0] == seal, b[1:]
			p.parsed++
		}
		p.have, p.into = 0, nil
		if err := s.finish(&p.header, sound); err != nil {
			return err
		}
	}
}

func (p *parser) advance(n int) {
	p.left -= n
	p.parsed += uint64(n)
	if p.into != nil {
		p.into = p.into[n:]
	}
}
