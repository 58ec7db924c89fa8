package roll

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const loopback = "127.0.0.1"

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func patient(t *testing.T) context.Context { return within(t, time.Minute) }

func newJob() Job { return Job{Label: rand.Text()} }

func listenOn(t *testing.T, host string) (net.Listener, int) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil && host != loopback {
		t.Skip(err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).Port
}

func freePort(t *testing.T, host string) int {
	listener, port := listenOn(t, host)
	require.NoError(t, listener.Close())
	return port
}

func newDesk(t *testing.T) Desk { return AtPorts(newJob(), loopback, freePort(t, loopback)) }

// serve gives each connection to handle, until the listener closes.
func serve(listener net.Listener, handle func(net.Conn)) {
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
}

func cardOf(rank int) []byte { return fmt.Append(nil, "card of ", rank) }

// start returns a function that waits for the call.
func start(ctx context.Context, desk Desk, rank, size int) func() ([][]byte, error) {
	wait := sync.OnceValues(func() ([][]byte, error) { return Call(ctx, desk, rank, size, cardOf(rank)) })
	go func() { _, _ = wait() }()
	return wait
}

func succeeds(t *testing.T, calls ...func() ([][]byte, error)) {
	t.Helper()
	want := make([][]byte, len(calls))
	for rank := range want {
		want[rank] = cardOf(rank)
	}
	for _, wait := range calls {
		cards, err := wait()
		require.NoError(t, err)
		require.Equal(t, want, cards)
	}
}

func fails(t *testing.T, class error, says string, calls ...func() ([][]byte, error)) {
	t.Helper()
	for _, wait := range calls {
		_, err := wait()
		require.ErrorContains(t, err, says)
		require.ErrorIs(t, err, class)
	}
}

// meetOften has each rank call again as soon as it can, with other cards.
func meetOften(t *testing.T, size, rounds int, deskOf func(rank int) Desk, card func(round, rank int) []byte) {
	ctx, errs := patient(t), make(chan error, size)
	for rank := range size {
		desk := deskOf(rank)
		go func() {
			for round := range rounds {
				cards, err := Call(ctx, desk, rank, size, card(round, rank))
				for peer := 0; peer < size && err == nil; peer++ {
					if !bytes.Equal(cards[peer], card(round, peer)) {
						err = fmt.Errorf("round %d: rank %d has a wrong card for rank %d", round, rank, peer)
					}
				}
				if err != nil {
					errs <- err
					return
				}
			}
			errs <- nil
		}()
	}
	for range size {
		require.NoError(t, <-errs)
	}
}

// intrude connects to a desk of newDesk once its hub listens.
func intrude(t *testing.T, desk Desk) (conn net.Conn) {
	require.Eventually(t, func() bool {
		conn, _ = net.Dial("tcp", desk.String()[len("tcp://"):])
		return conn != nil
	}, 10*time.Second, time.Millisecond)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(5*time.Second)))
	return conn
}

func passOf(desk Desk) pass {
	return (&caller{label: labelOf(desk.job()), secret: desk.job().Secret}).pass("")
}

// checkIn plays a member up to its admission.
func checkIn(t *testing.T, desk Desk, said hello) (*link, net.Conn) {
	conn := intrude(t, desk)
	l, err := passOf(desk).answer(conn)
	require.NoError(t, err)
	require.NoError(t, l.send(said.frame()))
	frame, err := l.receive()
	require.NoError(t, err)
	require.Equal(t, kindAbsent, frame[0])
	return l, conn
}
