package fabric

import (
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
)

const helloBytes = 20

// A hello says how large a piece may be. The receiver's goes in the handle. The sender
// lowers it to its own limit, and sends it back as the first piece on each rail. The
// token then shows that whoever connected was given the handle.
type hello struct {
	token [helloBytes - 4]byte
	limit int
}

func (h hello) encode() []byte { return binary.LittleEndian.AppendUint32(h.token[:], uint32(h.limit)) }

func decodeHello(b []byte) (h hello) {
	n := copy(h.token[:], b)
	h.limit = int(binary.LittleEndian.Uint32(b[n:]))
	return h
}

func (h hello) answers(offer hello) bool {
	return subtle.ConstantTimeCompare(h.token[:], offer.token[:]) == 1 && h.limit >= helloBytes && h.limit <= offer.limit
}

// A handle is what a receiver tells its sender.
type handle struct {
	hello
	addresses [][handleBytes]byte // one for each rail
}

func (h handle) encode(plugin string) []byte {
	b := append(h.hello.encode(), byte(len(h.addresses)))
	for _, a := range h.addresses {
		b = append(b, a[:]...)
	}
	return append(b, plugin...)
}

var errHandle = errors.New("the peer's handle for the network plugin is malformed")

func decodeHandle(b []byte, plugin string) (handle, error) {
	if len(b) <= helloBytes {
		return handle{}, errHandle
	}
	h, rails, b := handle{hello: decodeHello(b)}, int(b[helloBytes]), b[helloBytes+1:]
	if rails < 1 || rails > maxRails || len(b) < rails*handleBytes || h.limit < helloBytes {
		return handle{}, errHandle
	}
	for range rails {
		h.addresses, b = append(h.addresses, [handleBytes]byte(b)), b[handleBytes:]
	}
	if string(b) != plugin {
		return handle{}, fmt.Errorf("the peer's network plugin is %.64q, and ours is %q", b, plugin)
	}
	return h, nil
}
