package roll

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// The hub speaks first, so a member says nothing to a stranger's port. Its greeting is
// magic, tag, version and a nonce, and must keep that layout in every release. The member
// answers with a nonce. Then come frames: a length, and a kind and a body under AES-GCM.
const (
	magic        = "dfccl roll\x00"
	version      = 1
	nonceSize    = 16
	greetingSize = len(magic) + sha256.Size + 1 + nonceSize

	maxToHub    = 1 + 8 + MaxCard
	maxToMember = 32 << 10
)

const (
	kindHello    byte = iota + 1 // To the hub, and first: rank, size, card.
	kindAbsent                   // From the hub: words for the ranks that it waits for.
	kindCards                    // From the hub: the next cards, each after its length.
	kindFailure                  // Either way, and last: the text.
	kindMismatch                 // Likewise.
)

// refusal answers a hello that the hub cannot open: a frame too short to have a seal.
var refusal = []byte{0, 0, 0, 0}

var (
	errGarbage  = errors.New("a message that breaks the protocol")
	errForged   = errors.New("a message under another key")
	errStranger = errors.New("another job or program answers")
	errVersion  = errors.New("ranks disagree on the version of the roll call")
)

// A pass admits to one call. The tag is public, and does not depend on the job's secret.
type pass struct{ tag, key []byte }

func digest(parts ...string) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return sum[:]
}

// A link has one sender and one receiver at a time.
type link struct {
	stream  io.ReadWriter
	seal    cipher.AEAD
	limit   int
	out, in counter
}

// A counter is a GCM nonce: the direction, then the number of frames so far.
type counter [12]byte

func (c *counter) next() []byte {
	binary.LittleEndian.PutUint64(c[4:], binary.LittleEndian.Uint64(c[4:])+1)
	return c[:]
}

func newNonce() []byte {
	nonce := make([]byte, nonceSize)
	_, _ = rand.Read(nonce)
	return nonce
}

func (p pass) cipher(greeting, nonce []byte) cipher.AEAD {
	// Neither call fails for a key of this size.
	block, _ := aes.NewCipher(digest(string(p.key), string(greeting), string(nonce)))
	seal, _ := cipher.NewGCM(block)
	return seal
}

// greet is the hub's half of the handshake.
func (p pass) greet(stream io.ReadWriter) (*link, error) {
	greeting := slices.Concat([]byte(magic), p.tag, []byte{version}, newNonce())
	if _, err := stream.Write(greeting); err != nil {
		return nil, err
	}
	nonce := make([]byte, nonceSize)
	if _, err := io.ReadFull(stream, nonce); err != nil {
		return nil, err
	}
	return &link{stream: stream, seal: p.cipher(greeting, nonce), limit: maxToHub, out: counter{1}}, nil
}

// answer is the member's half.
func (p pass) answer(stream io.ReadWriter) (*link, error) {
	greeting := make([]byte, greetingSize)
	if _, err := io.ReadFull(stream, greeting); err != nil {
		return nil, err
	}
	rest, ours := bytes.CutPrefix(greeting, append([]byte(magic), p.tag...))
	if !ours {
		return nil, errStranger
	}
	if rest[0] != version {
		return nil, fmt.Errorf("%w: rank 0 has %d and this rank has %d", errVersion, rest[0], version)
	}
	nonce := newNonce()
	if _, err := stream.Write(nonce); err != nil {
		return nil, err
	}
	return &link{stream: stream, seal: p.cipher(greeting, nonce), limit: maxToMember, in: counter{1}}, nil
}

func (l *link) send(frame []byte) error {
	size := len(frame) + l.seal.Overhead()
	packet := binary.LittleEndian.AppendUint32(make([]byte, 0, 4+size), uint32(size))
	_, err := l.stream.Write(l.seal.Seal(packet, l.out.next(), frame, nil))
	return err
}

// receive returns a new slice that is not empty.
func (l *link) receive() ([]byte, error) {
	var size uint32
	if err := binary.Read(l.stream, binary.LittleEndian, &size); err != nil {
		return nil, err
	}
	if int64(size) > int64(l.limit+l.seal.Overhead()) {
		return nil, errGarbage
	}
	sealed := make([]byte, size)
	if _, err := io.ReadFull(l.stream, sealed); err != nil {
		return nil, err
	}
	frame, err := l.seal.Open(sealed[:0], l.in.next(), sealed, nil)
	if err != nil {
		return nil, errForged
	}
	if len(frame) == 0 {
		return nil, errGarbage
	}
	return frame, nil
}

type hello struct {
	rank, size int
	card       []byte
}

func (h hello) frame() []byte {
	frame := binary.LittleEndian.AppendUint32([]byte{kindHello}, uint32(h.rank))
	return append(binary.LittleEndian.AppendUint32(frame, uint32(h.size)), h.card...)
}

func parseHello(frame []byte) (hello, error) {
	if len(frame) < 9 || frame[0] != kindHello {
		return hello{}, errGarbage
	}
	rank, size := binary.LittleEndian.Uint32(frame[1:]), binary.LittleEndian.Uint32(frame[5:])
	if rank >= size || size > MaxSize {
		return hello{}, errGarbage
	}
	return hello{int(rank), int(size), frame[9:]}, nil
}

func packCards(cards [][]byte) (frames [][]byte) {
	frame := []byte{kindCards}
	for _, card := range cards {
		if len(frame)+2+len(card) > maxToMember {
			frames, frame = append(frames, frame), []byte{kindCards}
		}
		frame = append(binary.LittleEndian.AppendUint16(frame, uint16(len(card))), card...)
	}
	return append(frames, frame)
}

// unpackCards adds to cards, up to size in all. The new ones point into body.
func unpackCards(cards [][]byte, size int, body []byte) ([][]byte, error) {
	for len(body) > 0 {
		if len(body) < 2 || len(cards) == size {
			return nil, errGarbage
		}
		end := 2 + int(binary.LittleEndian.Uint16(body))
		if end > min(len(body), 2+MaxCard) {
			return nil, errGarbage
		}
		cards, body = append(cards, body[2:end:end]), body[end:]
	}
	return cards, nil
}
