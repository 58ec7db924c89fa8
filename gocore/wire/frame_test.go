package wire

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func frame(h header, rest ...byte) []byte {
	var raw [headerSize]byte
	h.encode(&raw)
	return append(raw[:], rest...)
}

type parsedFrame struct {
	header  header
	payload []byte
	sound   bool
}

type recorder struct {
	lane    bool
	payload []byte
	frames  []parsedFrame
}

// begin drops the payloads of odd ids.
func (r *recorder) begin(h *header) ([]byte, error) {
	size, err := h.payload(r.lane)
	if r.payload = nil; h.id%2 == 0 {
		r.payload = make([]byte, size)
	}
	return r.payload, err
}

func (r *recorder) finish(h *header, sound bool) error {
	r.frames = append(r.frames, parsedFrame{*h, r.payload, sound})
	return nil
}

// parse reads as a link does, at most step bytes at a time.
func parse(stream []byte, lane bool, step int) (frames []parsedFrame, parsed uint64, err error) {
	p, r := parser{lane: lane}, recorder{lane: lane}
	for piece := range slices.Chunk(stream, step) {
		direct := copy(p.into, piece)
		if err = p.feed(direct, piece[direct:], &r); err != nil {
			break
		}
	}
	return r.frames, p.parsed, err
}

func controlSeeds() [][]byte {
	tag := Tag{1, 2, 3}
	return [][]byte{
		slices.Concat(frame(header{kind: kindEager, tag: tag, size: 3}, 1, 2, 3), frame(header{kind: kindAck}), frame(header{kind: kindTell})),
		slices.Concat(frame(header{kind: kindNotice, tag: tag, size: 1 << 17, id: 1}), frame(header{kind: kindProd})),
		slices.Concat(frame(header{kind: kindGrant, tag: tag, size: 1 << 17, id: 9}), frame(header{kind: kindDone, id: 2})),
		slices.Concat(frame(header{kind: kindNotice, tag: tag, size: 1 << 17, id: 1}), frame(header{kind: kindInvite}),
			frame(header{kind: kindPosted, id: 1, size: 1 << 17}), frame(header{kind: kindHandle, size: 1}, 0)),
		frame(header{kind: kindTell, size: MaxTell + 1}),
		frame(header{kind: 200}),
	}
}

var laneSeed = slices.Concat(frame(header{kind: kindChunk, size: 2, id: 1}, 7, 8, seal), frame(header{kind: kindChunk, size: 1, id: 2}, 0, 0))

func TestParser(t *testing.T) {
	frames, _, err := parse(laneSeed, true, 5)
	require.NoError(t, err)
	require.Equal(t, []parsedFrame{
		{header{kind: kindChunk, size: 2, id: 1}, nil, true},
		{header{kind: kindChunk, size: 1, id: 2}, []byte{0}, false},
	}, frames)
	_, _, err = parse(laneSeed, false, 5)
	require.ErrorContains(t, err, "stray")
	_, _, err = parse(frame(header{kind: kindEager, size: 1 << 50}), false, 5)
	require.ErrorContains(t, err, "1125899906842624 bytes")
}

func FuzzParser(f *testing.F) {
	for _, seed := range controlSeeds() {
		f.Add(seed, false, uint8(6))
	}
	f.Add(laneSeed, true, uint8(0))
	f.Fuzz(func(t *testing.T, stream []byte, lane bool, step uint8) {
		whole, parsed, err := parse(stream, lane, len(stream)+1)
		pieces, parsedInPieces, errInPieces := parse(stream, lane, int(step)+1)
		require.Equal(t, whole, pieces)
		require.Equal(t, parsed, parsedInPieces)
		require.Equal(t, err, errInPieces)
		require.True(t, err != nil || parsed == uint64(len(stream)))
	})
}

// Whatever a peer with the secret says, the node survives and can end its requests.
func FuzzPeer(f *testing.F) {
	for _, seed := range controlSeeds() {
		f.Add(seed, laneSeed, false)
		f.Add(seed, laneSeed[:65], true)
	}
	f.Fuzz(func(t *testing.T, control, lane []byte, fabric bool) {
		n := &Node{config: Config{Fabric: new(memoryFabric)}, unheard: queues{}}
		p := &Peer{node: n, routes: []route{{}}}
		if fabric {
			p.offload = new(offload)
		}
		p.link(1)
		p.touched = true // So that it never dials.
		requests := []*Request{
			p.recv(Tag{1, 2, 3}, make([]byte, 1<<17)), p.recv(Tag{1, 2, 3}, make([]byte, 3)), p.send(Tag{1, 2, 3}, content(0, 1<<17)),
		}
		for i, piece := range [][]byte{lane[:len(lane)/2], control, lane[len(lane)/2:]} {
			if l := p.links[1-i%2]; l.parser.feed(0, piece, l) != nil {
				break
			}
			n.pollFabric()
		}
		requests = append(requests, p.recv(Tag{}, nil))
		p.fail(errClosed)
		require.False(t, slices.ContainsFunc(requests, pending))
	})
}
