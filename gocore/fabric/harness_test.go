package fabric

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"dfccl/gocore/fabric/fabrictest"
	"dfccl/gocore/wire"
)

type journal struct {
	sync.Mutex
	text strings.Builder
}

func (j *journal) log(format string, args ...any) {
	j.Lock()
	defer j.Unlock()
	fmt.Fprintf(&j.text, format+"\n", args...)
}

func (j *journal) String() string {
	j.Lock()
	defer j.Unlock()
	return j.text.String()
}

// settings takes names and values in turn.
func settings(pairs ...string) func(string) string {
	return func(name string) string {
		for i := 0; i < len(pairs); i += 2 {
			if pairs[i] == name {
				return pairs[i+1]
			}
		}
		return ""
	}
}

// build checks for leaks once the test's fabrics have closed.
func build(t *testing.T, o fabrictest.Options) fabrictest.Plugin {
	p, err := fabrictest.Build(t.TempDir(), o)
	require.NoError(t, err)
	t.Cleanup(func() {
		for _, name := range []string{"sockets", "registered", "contexts"} {
			require.Zero(t, p.Word(name).Load(), name)
		}
	})
	return p
}

func openWith(t *testing.T, p fabrictest.Plugin, c Config, more ...string) *Fabric {
	c.Getenv = settings(append(more, "NCCL_NET_PLUGIN", string(p))...)
	f, err := Open(c)
	require.NoError(t, err)
	require.NotNil(t, f)
	t.Cleanup(f.Close)
	return f
}

func open(t *testing.T, p fabrictest.Plugin) *Fabric { return openWith(t, p, Config{}) }

func until(t *testing.T, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(10 * time.Microsecond) {
		require.True(t, time.Now().Before(deadline), "timed out")
	}
}

func outcome(t *testing.T, p wire.Pending) (c wire.Channel, err error) {
	until(t, func() bool { c, err = p.Poll(); return c != nil || err != nil })
	return c, err
}

func await(t *testing.T, p wire.Pending) wire.Channel {
	c, err := outcome(t, p)
	require.NoError(t, err)
	return c
}

func failure(t *testing.T, c wire.Channel) (err error) {
	until(t, func() bool { _, err = c.Poll(); return err != nil })
	return err
}

type pipe struct{ out, in wire.Channel }

func connect(t *testing.T, from, to *Fabric) pipe {
	listening, handle, err := to.Listen()
	require.NoError(t, err)
	connecting, err := from.Connect(handle)
	require.NoError(t, err)
	return pipe{await(t, connecting), await(t, listening)}
}

func (p pipe) close() {
	p.in.Close()
	p.out.Close()
}

// drain waits for n buffers at each end, and calls arrived as each is reported.
func (p pipe) drain(t *testing.T, n int, arrived func(int)) {
	t.Helper()
	sent, received := 0, 0
	until(t, func() bool {
		more, err := p.out.Poll()
		require.NoError(t, err)
		sent += more
		more, err = p.in.Poll()
		require.NoError(t, err)
		for range more {
			arrived(received)
			received++
		}
		return sent >= n && received >= n
	})
	require.Equal(t, [2]int{n, n}, [2]int{sent, received})
}

func (p pipe) move(t *testing.T, from, to [][]byte) {
	t.Helper()
	for i := range from {
		p.out.Post(from[i])
		p.in.Post(to[i])
	}
	p.drain(t, len(from), func(i int) {
		require.True(t, bytes.Equal(from[i], to[i]), "buffer %d, of %d bytes", i, len(to[i]))
	})
}

func (p pipe) carry(t *testing.T, sizes ...int) {
	t.Helper()
	var from, to [][]byte
	for i, size := range sizes {
		from, to = append(from, noise(i, size)), append(to, make([]byte, size))
	}
	p.move(t, from, to)
}

func noise(seed, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(b)
	return b
}

// assorted has every boundary, and more small buffers than there are slots or requests.
func assorted() []int {
	sizes := []int{0, 1, slotBytes, slotBytes + 1, 0, smallestStripe + 1, 100000, 100001, 3<<20 + 5}
	for i := range 100 {
		sizes = append(sizes, i*i*i%20000)
	}
	return append(sizes, 0)
}

func mapped(t *testing.T, size int) []byte {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	return memory
}
