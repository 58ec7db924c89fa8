package rendezvous

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

var errTooLate = errors.New("too late")

const patience = 30 * time.Second

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeoutCause(t.Context(), d, errTooLate)
	t.Cleanup(cancel)
	return ctx
}

// setUp returns a private address, and fails the test if it leaks.
func setUp(t *testing.T) Address {
	count := func() [2]int {
		fds, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return [2]int{len(fds), runtime.NumGoroutine()}
	}
	before := count()
	t.Cleanup(func() {
		for i := 0; i < 200 && runtime.NumGoroutine() > before[1]; i++ {
			time.Sleep(5 * time.Millisecond)
		}
		after := count()
		assert.LessOrEqual(t, after[0], before[0], "descriptors")
		assert.LessOrEqual(t, after[1], before[1], "goroutines")
	})
	return Address{Name: fmt.Sprint(t.Name(), os.Getpid())}
}

func each(n int, body func(i int) error) []error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = body(i) })
	}
	wg.Wait()
	return errs
}

// meet joins, exchanges one byte and leaves.
func meet(ctx context.Context, addr Address, rank, size int) error {
	m, err := Join(ctx, addr, rank, size, "v1")
	if err != nil {
		return err
	}
	_, err = m.Exchange(ctx, Offer{Data: []byte{byte(rank)}})
	return errors.Join(err, m.Close())
}

func joinAll(t *testing.T, addr Address, size int) []*Meeting {
	meetings := make([]*Meeting, size)
	ctx := within(t, patience)
	require.NoError(t, errors.Join(each(size, func(rank int) (err error) {
		meetings[rank], err = Join(ctx, addr, rank, size, "v1")
		return err
	})...))
	t.Cleanup(func() {
		for _, m := range meetings {
			assert.NoError(t, m.Close())
		}
	})
	return meetings
}

// swapFiles exchanges a full-sized offer, and checks and closes what it gets.
func swapFiles(ctx context.Context, m *Meeting, round int) error {
	data := func(rank int) []byte { return bytes.Repeat([]byte{byte(rank), byte(round)}, MaxData/2) }
	length := func(rank, file int) int64 { return int64(round*1000 + rank*MaxFiles + file) }
	mine := Offer{Data: data(m.rank)}
	for i := range MaxFiles {
		fd, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC)
		if err != nil {
			return err
		}
		mine.Files = append(mine.Files, os.NewFile(uintptr(fd), "test"))
		if err := unix.Ftruncate(fd, length(m.rank, i)); err != nil {
			return err
		}
	}
	offers, err := m.Exchange(ctx, mine)
	mine.close()
	for rank, offer := range offers {
		good := len(offer.Files) == MaxFiles && bytes.Equal(offer.Data, data(rank))
		for i, file := range offer.Files {
			info, statErr := file.Stat()
			flags, _ := unix.FcntlInt(file.Fd(), unix.F_GETFD, 0)
			good = good && statErr == nil && info.Size() == length(rank, i) && flags == unix.FD_CLOEXEC
		}
		offer.close()
		if !good {
			err = fmt.Errorf("rank %d got a wrong offer from rank %d", m.rank, rank)
		}
	}
	return err
}

func TestExchange(t *testing.T) {
	for _, size := range []int{1, 2, 3, 12} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			meetings, ctx := joinAll(t, setUp(t), size), within(t, patience)
			require.NoError(t, errors.Join(each(size, func(rank int) error {
				m := meetings[rank]
				return errors.Join(swapFiles(ctx, m, 0), swapFiles(ctx, m, 1), m.Close())
			})...))
		})
	}
}

func TestAddressIsFreeAtOnce(t *testing.T) {
	name, ctx := setUp(t).Name, within(t, patience)
	long := filepath.Join(t.TempDir(), strings.Repeat("d", 200))
	require.NoError(t, os.Mkdir(long, 0o700))
	for _, dir := range []string{"", t.TempDir(), long} {
		require.NoError(t, errors.Join(each(4, func(rank int) (err error) {
			for i := 0; i < 50 && err == nil; i++ {
				err = meet(ctx, Address{dir, name}, rank, 4)
			}
			return err
		})...))
		left, _ := os.ReadDir(dir)
		require.Empty(t, left)
	}
}

func TestBadArguments(t *testing.T) {
	addr, ctx := setUp(t), within(t, patience)
	for _, c := range [][2]int{{0, 0}, {0, 65}, {-1, 2}, {2, 2}} {
		require.ErrorContains(t, meet(ctx, addr, c[0], c[1]), "is not between")
	}
	require.ErrorIs(t, meet(ctx, Address{Dir: t.TempDir() + "/missing"}, 1, 2), os.ErrNotExist)
	for _, offer := range []Offer{
		{Data: make([]byte, MaxData+1)}, {Files: make([]*os.File, MaxFiles+1)}, {Files: []*os.File{os.Stdout, nil}},
	} {
		meetings := joinAll(t, addr, 2)
		_, err := meetings[1].Exchange(ctx, offer)
		require.Error(t, err)
		_, told := meetings[0].Exchange(ctx, Offer{})
		require.EqualError(t, told, "rank 1: "+err.Error())
	}
}

func TestAbsentRanksAreNamed(t *testing.T) {
	addr := setUp(t)
	for impatient := range 2 {
		errs := each(2, func(i int) error {
			if i == impatient {
				return meet(within(t, 300*time.Millisecond), addr, 2*i, 6)
			}
			return meet(within(t, patience), addr, 2*i, 6)
		})
		require.ErrorIs(t, errs[impatient], errTooLate)
		require.ErrorIs(t, errs[1-impatient], ErrPeer)
		for _, err := range errs {
			require.ErrorContains(t, err, "ranks 1, 3-5 never arrived")
		}
	}
	require.ErrorContains(t, meet(within(t, 10*time.Millisecond), addr, 1, 2), "rank 0 never arrived")
}

func TestDisagreementReachesEveryRank(t *testing.T) {
	type claim struct {
		rank, size int
		version    string
	}
	for want, claims := range map[string][]claim{
		`rank 0 has "a" and rank 1 has "b"`: {{0, 3, "a"}, {1, 3, "b"}, {2, 3, "a"}},
		"rank 0 has 3 and rank 1 has 4":     {{0, 3, "a"}, {1, 4, "a"}, {2, 3, "a"}},
		"two processes claim rank 1":        {{0, 3, "a"}, {1, 3, "a"}, {1, 3, "a"}},
	} {
		addr, ctx := setUp(t), within(t, patience)
		for _, err := range each(3, func(i int) error {
			time.Sleep(time.Duration(i) * 20 * time.Millisecond)
			_, err := Join(ctx, addr, claims[i].rank, claims[i].size, claims[i].version)
			return err
		}) {
			require.ErrorIs(t, err, ErrMismatch)
			require.ErrorContains(t, err, want)
		}
	}
}

func TestDepartureReachesEveryRank(t *testing.T) {
	for _, leaver := range []int{0, 3} {
		for want, leave := range map[string]func(*Meeting){
			"rank %d: no GPU": func(m *Meeting) { m.Fail(errors.New("no GPU")) },
			"rank %d hung up": func(m *Meeting) { _ = m.Close() },
		} {
			meetings, ctx := joinAll(t, setUp(t), 4), within(t, patience)
			for rank, err := range each(4, func(rank int) error {
				if rank == leaver {
					time.Sleep(10 * time.Millisecond)
					leave(meetings[rank])
				}
				return swapFiles(ctx, meetings[rank], 0)
			}) {
				require.Error(t, err)
				if rank != leaver {
					require.ErrorIs(t, err, ErrPeer)
					require.EqualError(t, err, fmt.Sprintf(want, leaver))
				}
			}
		}
	}
}

func TestExchangeNamesTheSlowRank(t *testing.T) {
	meetings := joinAll(t, setUp(t), 3)
	limits := []time.Duration{patience, 200 * time.Millisecond}
	errs := each(2, func(rank int) error { return swapFiles(within(t, limits[rank]), meetings[rank], 0) })
	require.ErrorIs(t, errs[1], errTooLate)
	require.EqualError(t, errs[0], "rank 1: waiting for rank 2: too late")
}

// startHub starts rank 0 of 2 and waits until it listens. finish adds rank 1.
func startHub(t *testing.T, addr Address) (place *endpoint, finish func()) {
	ctx, result := within(t, patience), make(chan error, 1)
	go func() { result <- meet(ctx, addr, 0, 2) }()
	place, err := addr.open()
	require.NoError(t, err)
	t.Cleanup(place.close)
	require.Eventually(t, func() bool {
		conn, _ := place.dial()
		return conn != nil && conn.Close() == nil
	}, patience, time.Millisecond)
	return place, func() {
		require.NoError(t, meet(ctx, addr, 1, 2))
		require.NoError(t, <-result)
	}
}

func TestLiveJobKeepsItsAddress(t *testing.T) {
	for _, dir := range []string{"", t.TempDir()} {
		addr := Address{dir, setUp(t).Name}
		_, finish := startHub(t, addr)
		require.ErrorIs(t, meet(within(t, patience), addr, 0, 2), ErrInUse)
		finish()
	}
}

func TestStaleSocketFile(t *testing.T) {
	addr := Address{t.TempDir(), setUp(t).Name}
	place, err := addr.open()
	require.NoError(t, err)
	defer place.close()
	listener, err := place.listen(t.Context())
	require.NoError(t, err)
	listener.SetUnlinkOnClose(false)
	require.NoError(t, listener.Close())
	_, finish := startHub(t, addr)
	finish()
}

func TestStraysAreIgnored(t *testing.T) {
	place, finish := startHub(t, setUp(t))
	connect := func() (conn *net.UnixConn) {
		require.Eventually(t, func() bool { conn, _ = place.dial(); return conn != nil }, patience, time.Millisecond)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	for range maxStrays + 10 {
		connect()
	}
	for _, garbage := range []string{"", "GET /", magic + "\x01\x01", magic + "\x05\x01", strings.Repeat("x", 100_000)} {
		for _, rights := range [][]byte{nil, unix.UnixRights(1, 1), unix.UnixRights(1, 1, 1, 1, 1, 1, 1, 1)} {
			_, _, err := connect().WriteMsgUnix([]byte(garbage), rights, nil)
			require.NoError(t, err)
		}
	}
	finish()
}
