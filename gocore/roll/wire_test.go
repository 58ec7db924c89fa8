package roll

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

type halves struct {
	io.Reader
	io.Writer
}

// pair returns a member's link, and the hub's, with what the member sends.
func pair() (member, hub *link, sent *bytes.Buffer) {
	sent, seal := new(bytes.Buffer), pass{}.cipher(nil, nil)
	return &link{stream: sent, seal: seal, limit: maxToMember, in: counter{1}},
		&link{stream: sent, seal: seal, limit: maxToHub, out: counter{1}}, sent
}

func TestFramesCannotBeReadRepeatedOrReflected(t *testing.T) {
	member, hub, sent := pair()
	frame := hello{1, 2, []byte("a secret on a card")}.frame()
	require.NoError(t, member.send(frame))
	packet := bytes.Clone(sent.Bytes())
	require.NotContains(t, string(packet), "secret")
	got, err := hub.receive()
	require.NoError(t, err)
	require.Equal(t, frame, got)
	for _, l := range []*link{hub, member} {
		sent.Write(packet)
		_, err = l.receive()
		require.ErrorIs(t, err, errForged)
	}
}

// FuzzStranger gives both handshakes bytes from someone who has no key.
func FuzzStranger(f *testing.F) {
	p := pass{tag: digest("tag"), key: digest("key")}
	greeting := slices.Concat([]byte(magic), p.tag, []byte{version}, newNonce())
	f.Add(slices.Concat(greeting, refusal))
	f.Add(append(binary.LittleEndian.AppendUint32(newNonce(), 20), make([]byte, 20)...))
	f.Add(binary.LittleEndian.AppendUint32(newNonce(), 1<<32-1))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, shake := range []func(io.ReadWriter) (*link, error){p.greet, p.answer} {
			l, err := shake(halves{bytes.NewReader(data), io.Discard})
			if err == nil {
				_, err = l.receive()
			}
			require.Error(t, err)
		}
	})
}

// FuzzFrame gives the parsers bytes from someone who has it.
func FuzzFrame(f *testing.F) {
	f.Add(hello{1, 2, []byte("card")}.frame())
	f.Add(packCards([][]byte{{1}, {}, {2, 3}})[0])
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, data []byte) {
		member, hub, _ := pair()
		require.NoError(t, member.send(data))
		frame, err := hub.receive()
		require.Equal(t, len(data) == 0 || len(data) > maxToHub, err != nil)
		if err != nil {
			return
		}
		require.Error(t, failure(1, frame, nil))
		if said, err := parseHello(frame); err == nil {
			require.True(t, 0 <= said.rank && said.rank < said.size && len(said.card) <= MaxCard)
			require.Equal(t, data, said.frame())
		}
		if cards, err := unpackCards(nil, 3, frame[1:]); err == nil {
			require.LessOrEqual(t, len(cards), 3)
			require.Equal(t, data[1:], packCards(cards)[0][1:])
		}
	})
}
