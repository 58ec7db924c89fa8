package roll

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"dfccl/gocore/rendezvous"
)

func TestThousandRanks(t *testing.T) {
	const size = 1024
	var files unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &files))
	if files.Cur < 3*size {
		t.Skip("too few descriptors")
	}
	desk, cards := newDesk(t), make([][]byte, size)
	for rank := range cards {
		cards[rank] = cardOf(rank)
	}
	meetOften(t, size, 1, func(int) Desk { return desk }, func(_, rank int) []byte { return cards[rank] })
}

func TestCardsOfEverySize(t *testing.T) {
	desk := newDesk(t)
	meetOften(t, 24, 2, func(int) Desk { return desk }, func(round, rank int) []byte {
		return bytes.Repeat([]byte{byte(rank)}, []int{0, MaxCard, MaxCard, rank}[(round+rank)%4])
	})
}

func TestArguments(t *testing.T) {
	for says, h := range map[string]hello{
		"size 0": {0, 0, nil}, "rank 2": {2, 2, nil}, "4097 bytes": {0, 2, make([]byte, MaxCard+1)}, "nowhere": {0, 2, nil},
	} {
		_, err := Call(t.Context(), nil, h.rank, h.size, h.card)
		require.ErrorContains(t, err, says)
	}
	succeeds(t, start(t.Context(), nil, 0, 1))
}

func TestAbsentRanksAreNamed(t *testing.T) {
	t.Parallel()
	const says = "ranks 2-4, 6 never arrived"
	for _, impatient := range []int{0, 1} {
		desk, calls := newDesk(t), map[int]func() ([][]byte, error){}
		ctx, cancel := context.WithCancelCause(t.Context())
		for _, rank := range []int{0, 1} {
			if rank == impatient {
				calls[rank] = start(ctx, desk, rank, 7)
			} else {
				calls[rank] = start(patient(t), desk, rank, 7)
			}
		}
		witness, _ := checkIn(t, desk, hello{5, 7, nil})
		for frame := []byte{0}; string(frame[1:]) != "ranks 2-4, 6"; {
			var err error
			frame, err = witness.receive()
			require.NoError(t, err)
		}
		time.Sleep(200 * time.Millisecond)
		cause := errors.New("out of patience")
		cancel(cause)
		fails(t, cause, says, calls[impatient])
		fails(t, rendezvous.ErrPeer, says, calls[1-impatient])
	}
}

func TestLongListsAreCut(t *testing.T) {
	var odd []int
	for rank := 1; rank < 2000; rank += 2 {
		odd = append(odd, rank)
	}
	require.Regexp(t, `^ranks 1, 3, .*, 63 and 968 more$`, nameRanks(odd))
}

func TestDisagreements(t *testing.T) {
	t.Parallel()
	for says, claims := range map[string][][2]int{
		"rank 0 has 3 and rank 3 has 4": {{0, 3}, {1, 3}, {3, 4}},
		"two processes claim rank 1":    {{0, 3}, {1, 3}, {1, 3}},
		"two processes claim rank 0":    {{0, 3}, {0, 3}, {1, 3}},
	} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			desk := AtPorts(newJob(), loopback, freePort(t, loopback), freePort(t, loopback))
			var calls []func() ([][]byte, error)
			for _, claim := range claims {
				calls = append(calls, start(patient(t), desk, claim[0], claim[1]))
			}
			fails(t, rendezvous.ErrMismatch, says, calls...)
		})
	}
}

func TestDeathIsNamed(t *testing.T) {
	desk := newDesk(t)
	hub := start(patient(t), desk, 0, 3)
	_, conn := checkIn(t, desk, hello{1, 3, nil})
	require.NoError(t, conn.Close())
	time.Sleep(200 * time.Millisecond)
	fails(t, rendezvous.ErrPeer, "rank 1 hung up", start(patient(t), desk, 2, 3), hub)
}

func TestSecret(t *testing.T) {
	t.Parallel()
	port := freePort(t, loopback)
	with := func(secret string) Desk { return AtPorts(Job{Label: "job", Secret: secret}, loopback, port) }
	hub := start(patient(t), with("right"), 0, 2)
	for _, wrong := range []string{"", "wrong"} {
		fails(t, rendezvous.ErrMismatch, "disagree on the secret", start(patient(t), with(wrong), 1, 2))
	}
	succeeds(t, hub, start(patient(t), with("right"), 1, 2))

	hub = start(within(t, time.Second), with("right"), 0, 2)
	fails(t, rendezvous.ErrMismatch, "secret", start(patient(t), with(""), 1, 2))
	fails(t, context.DeadlineExceeded, "was turned away: its secret differs", hub)
}

func TestStraysDoNoHarm(t *testing.T) {
	desk := newDesk(t)
	hub := start(patient(t), desk, 0, 2)
	hangsUp := func(conn net.Conn) {
		said, err := io.ReadAll(conn)
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
		require.LessOrEqual(t, len(said), greetingSize+len(refusal))
	}
	for _, garbage := range [][]byte{
		[]byte("GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"),
		binary.LittleEndian.AppendUint32(newNonce(), 1<<31),
		make([]byte, 1<<10),
	} {
		conn := intrude(t, desk)
		_, err := conn.Write(garbage)
		require.NoError(t, err)
		hangsUp(conn)
	}
	oldest := intrude(t, desk)
	for range spareStrays + 1 {
		intrude(t, desk)
	}
	hangsUp(oldest)
	succeeds(t, hub, start(patient(t), desk, 1, 2))
}

func TestRunningOutOfDescriptors(t *testing.T) {
	old, _ := net.Pipe()
	young, _ := net.Pipe()
	member := &guest{conn: young, came: time.Now().Add(time.Hour)}
	h := &hub{caller: &caller{}, strays: []*guest{{conn: old}, member}}
	h.stumble(unix.EMFILE)
	h.stumble(unix.EMFILE)
	require.Equal(t, []*guest{member}, h.strays)
	require.NoError(t, h.doom)
	h.unlist(member)
	h.stumble(unix.EMFILE)
	require.ErrorContains(t, h.doom, "ulimit -n")
}

func TestFrozenMemberHoldsUpNoOther(t *testing.T) {
	near, far := net.Pipe()
	defer far.Close()
	p := pass{}
	h := &hub{over: make(chan struct{}), verdict: [][]byte{{kindCards}}}
	healthy, reader := net.Pipe()
	for rank, conn := range []net.Conn{near, healthy} {
		g := &guest{conn: conn, rank: rank + 1, link: &link{stream: conn, seal: p.cipher(nil, nil)}}
		h.members = append(h.members, g)
		h.writers.Go(func() { g.inform(h) })
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = reader.Read(make([]byte, 100))
		time.AfterFunc(50*time.Millisecond, cancel)
	}()
	require.Equal(t, []int{1}, h.deliver(ctx))
}

func TestTakenPortsArePassedOver(t *testing.T) {
	t.Parallel()
	silent, silentPort := listenOn(t, loopback)
	heard := make(chan int64, 100)
	serve(silent, func(conn net.Conn) {
		n, _ := io.Copy(io.Discard, conn)
		heard <- n
	})
	ports := []int{silentPort, freePort(t, loopback), freePort(t, loopback)}
	one, other := AtPorts(newJob(), loopback, ports...), AtPorts(newJob(), loopback, ports...)
	hub, otherHub := start(patient(t), one, 0, 2), start(patient(t), other, 0, 3)
	succeeds(t, hub, start(patient(t), one, 1, 2))
	succeeds(t, otherHub, start(patient(t), other, 1, 3), start(patient(t), other, 2, 3))
	require.Zero(t, <-heard)

	fails(t, rendezvous.ErrInUse, "another job or program", start(patient(t), AtPorts(newJob(), loopback, silentPort), 0, 2))
}

func TestNothingListensAfterwards(t *testing.T) {
	port := freePort(t, loopback)
	desk := AtPorts(newJob(), loopback, port)
	succeeds(t, start(patient(t), desk, 0, 2), start(patient(t), desk, 1, 2))
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback), Port: port})
	require.NoError(t, err)
	require.NoError(t, listener.Close())
}

func TestOtherVersion(t *testing.T) {
	listener, port := listenOn(t, loopback)
	desk := AtPorts(newJob(), loopback, port)
	serve(listener, func(conn net.Conn) {
		_, _ = conn.Write(slices.Concat([]byte(magic), passOf(desk).tag, []byte{99}, newNonce()))
	})
	fails(t, rendezvous.ErrMismatch, "version of the roll call: rank 0 has 99", start(patient(t), desk, 1, 2))
}

func TestRestartedWorkerAvoidsOldOnes(t *testing.T) {
	t.Parallel()
	job, port := newJob(), freePort(t, loopback)
	worker := func(name string) Desk { return AtPorts(Job{Label: job.Label, Worker: name}, loopback, port) }
	succeeds(t, start(patient(t), worker("old 0"), 0, 2), start(patient(t), worker("old 1"), 1, 2))

	oldHub, fresh := start(within(t, 300*time.Millisecond), worker("old 0"), 0, 2), start(patient(t), worker("new 1"), 1, 2)
	fails(t, context.DeadlineExceeded, "rank 1 never arrived", oldHub)
	succeeds(t, start(patient(t), worker("new 0"), 0, 2), fresh)
}
