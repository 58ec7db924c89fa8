package roll

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"dfccl/gocore/rendezvous"
)

// Each way returns a desk for each process.
var ways = map[string]func(*testing.T, Job) func(int) Desk{
	"IPv4": func(t *testing.T, job Job) func(int) Desk { return same(AtPorts(job, loopback, freePort(t, loopback))) },
	"IPv6": func(t *testing.T, job Job) func(int) Desk { return same(AtPorts(job, "::1", freePort(t, "::1"))) },
	"name": func(t *testing.T, job Job) func(int) Desk {
		return same(AtPorts(job, "localhost", freePort(t, loopback)))
	},
	"store": func(t *testing.T, job Job) func(int) Desk {
		return same(AtStore(job, loopback, fakeStore(t, new(sync.Map))))
	},
	"Hydra": func(t *testing.T, job Job) func(int) Desk {
		names := new(sync.Map)
		return func(int) Desk {
			mine, proxy := socketPair(t)
			go fakeHydra(t, proxy, names)
			return AtHydra(job, int(mine.Fd()))
		}
	},
	"PMIx": func(t *testing.T, job Job) func(int) Desk {
		library := fakePMIx(t)
		return same(boardDesk{of: job, newBoard: func() board { return &pmix{libraries: library} }})
	},
}

func same(desk Desk) func(int) Desk { return func(int) Desk { return desk } }

func TestEveryDesk(t *testing.T) {
	t.Parallel()
	for name, way := range ways {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			deskOf := way(t, newJob())
			meetOften(t, 5, 4, deskOf, func(round, rank int) []byte { return fmt.Append(nil, round, rank) })

			for rank, says := range []string{"rank 1 never arrived", "rank 0 never arrived"} {
				ctx, cancel := context.WithCancelCause(t.Context())
				cause, alone := errors.New("interrupted"), start(ctx, deskOf(rank), rank, 2)
				time.Sleep(50 * time.Millisecond)
				cancel(cause)
				cancelled := time.Now()
				fails(t, cause, says, alone)
				require.Less(t, time.Since(cancelled), 2*time.Second)
			}

			early := start(patient(t), deskOf(1), 1, 2)
			time.Sleep(50 * time.Millisecond)
			succeeds(t, start(patient(t), deskOf(0), 0, 2), early)
		})
	}
}

// fakeStore serves the part of PyTorch's TCPStore that is safe to use.
func fakeStore(t *testing.T, keys *sync.Map) (port int) {
	listener, port := listenOn(t, loopback)
	serve(listener, func(conn net.Conn) {
		word := func() string {
			var size uint64
			_ = binary.Read(conn, binary.NativeEndian, &size)
			text := make([]byte, size)
			_, _ = io.ReadFull(conn, text)
			return string(text)
		}
		var validation struct {
			Kind  byte
			Magic uint32
		}
		if binary.Read(conn, binary.NativeEndian, &validation) != nil || validation.Kind != 0 || validation.Magic != 0x3C85F7CE {
			return
		}
		for kind := []byte{0}; binary.Read(conn, binary.NativeEndian, kind) == nil; {
			switch key := word(); kind[0] {
			case 1:
				keys.Store(key, word())
			case 2:
				value, desired := word(), word()
				if value == "" {
					keys.LoadOrStore(key, desired)
				}
				keys.CompareAndSwap(key, value, desired)
				if found, ok := keys.Load(key); ok {
					value = found.(string)
				}
				_, _ = conn.Write(append(binary.NativeEndian.AppendUint64(nil, uint64(len(value))), value...))
			case 8:
				keys.Delete(key)
				_ = binary.Write(conn, binary.NativeEndian, int64(1))
			default:
				return
			}
		}
	})
	return port
}

func TestNotes(t *testing.T) {
	t.Parallel()
	keys := new(sync.Map)
	desk := AtStore(newJob(), loopback, fakeStore(t, keys))
	key := desk.open(labelOf(desk.job())).(*boardVenue).key
	stale := writeNote("dead", freePort(t, loopback), []string{loopback})
	keys.Store(key, stale)
	early := start(patient(t), desk, 1, 2)
	time.Sleep(50 * time.Millisecond)
	succeeds(t, start(patient(t), desk, 0, 2), early)

	pinned := func() bool { _, ok := keys.Load(key); return ok }
	require.False(t, pinned())
	hub := start(patient(t), desk, 0, 2)
	require.Eventually(t, pinned, 10*time.Second, time.Millisecond)
	fails(t, rendezvous.ErrMismatch, "two processes claim rank 0", start(patient(t), desk, 0, 2), hub)
}

func TestStoreThatIsDownOrStuck(t *testing.T) {
	t.Parallel()
	_, stuck := listenOn(t, loopback)
	for _, port := range []int{stuck, freePort(t, loopback)} {
		desk, ctx, began := AtStore(newJob(), loopback, port), within(t, 100*time.Millisecond), time.Now()
		fails(t, context.DeadlineExceeded, "torchrun's store", start(ctx, desk, 0, 2), start(ctx, desk, 1, 2))
		require.Less(t, time.Since(began), 3*time.Second)
	}
}

func socketPair(t *testing.T) (mine, theirs *os.File) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	mine, theirs = os.NewFile(uintptr(pair[0]), "rank"), os.NewFile(uintptr(pair[1]), "proxy")
	t.Cleanup(func() { _, _ = mine.Close(), theirs.Close() })
	return mine, theirs
}

// fakeHydra fails the test on a command that MPI would notice.
func fakeHydra(t *testing.T, socket *os.File, names *sync.Map) {
	for lines := bufio.NewScanner(socket); lines.Scan(); {
		words, reply := strings.Fields(lines.Text()), "rc=1 msg=failed"
		switch words[0] {
		case "cmd=get_my_kvsname":
			reply = "kvsname=kvs_1_0"
		case "cmd=publish_name":
			if _, taken := names.LoadOrStore(words[1], words[2]); !taken {
				reply = "info=ok rc=0"
			}
		case "cmd=lookup_name":
			if port, ok := names.Load(words[1]); ok {
				reply = fmt.Sprint(port, " rc=0")
			}
		case "cmd=unpublish_name":
			names.Delete(words[1])
		default:
			t.Errorf("the proxy got %q", lines.Text())
		}
		// A reply may come in pieces.
		_, _ = socket.WriteString("cmd=result ")
		_, _ = socket.WriteString(reply + "\n")
	}
}

func TestHydraThatHasHungUp(t *testing.T) {
	mine, proxy := socketPair(t)
	require.NoError(t, unix.Shutdown(int(proxy.Fd()), unix.SHUT_RDWR))
	desk := AtHydra(newJob(), int(mine.Fd()))
	fails(t, unix.EPIPE, "MPI_Finalize", start(patient(t), desk, 0, 2), start(patient(t), desk, 1, 2))
}

func compile(t *testing.T, name string, arguments ...string) string {
	path := filepath.Join(t.TempDir(), name)
	output, err := exec.Command("cc", append(arguments, "-o", path)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return path
}

func TestFinalizeAtExit(t *testing.T) {
	t.Parallel()
	program := compile(t, "exit", "testdata/exit.c", "hydra.c", "pmix.c")
	for ending, want := range map[string]string{"plain": "pmix\ncmd=finalize\n", "reuse": "pmix\n"} {
		mine, proxy := socketPair(t)
		child := exec.Command(program, ending)
		child.Stdin, child.Stdout = mine, mine
		_, err := proxy.WriteString("cmd=finalize_ack\n")
		require.NoError(t, err)
		require.NoError(t, child.Run())
		require.NoError(t, unix.Shutdown(int(mine.Fd()), unix.SHUT_WR))
		said, err := io.ReadAll(proxy)
		require.NoError(t, err)
		require.Equal(t, want, string(said))
	}
}

func fakePMIx(t *testing.T) func() []string {
	library := compile(t, "libpmix.so.2", "-shared", "-fPIC", "-Wl,-z,nodelete,-Bsymbolic", "testdata/pmix.c")
	return func() []string { return []string{library + ".missing", library} }
}

func TestServerSeesNoHangUp(t *testing.T) {
	t.Parallel()
	listener, _ := listenOn(t, loopback)
	uri, relay, err := linger(fmt.Sprint("daemon.0;tcp4://", listener.Addr()))
	require.NoError(t, err)
	defer relay.Close()
	client, err := net.Dial("tcp", strings.TrimPrefix(uri, "daemon.0;tcp4://"))
	require.NoError(t, err)
	server, err := listener.Accept()
	require.NoError(t, err)
	defer server.Close()
	got := []byte{0}
	for i, ends := range [][2]net.Conn{{client, server}, {server, client}} {
		_, err = ends[0].Write([]byte{byte(i + 1)})
		require.NoError(t, err)
		_, err = ends[1].Read(got)
		require.NoError(t, err)
		require.EqualValues(t, i+1, got[0])
	}
	require.NoError(t, client.Close())
	require.NoError(t, server.SetDeadline(time.Now().Add(200*time.Millisecond)))
	_, err = server.Read(got)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestPMIxUsers(t *testing.T) {
	t.Parallel()
	libraries := fakePMIx(t)
	listener, _ := listenOn(t, loopback)
	version5 := fmt.Sprint("daemon.0;tcp4://", listener.Addr())
	users := func() string {
		p := &pmix{libraries: libraries, server: version5}
		defer p.close()
		count, err := p.read("other users")
		require.NoError(t, err)
		return count
	}
	visit := func(server string) {
		p := &pmix{libraries: libraries, server: server}
		require.NoError(t, p.connect())
		p.close()
	}
	visit(version5)
	require.Equal(t, "0", users())
	require.Regexp(t, `^/.*/libpmix\.so\.2$`, pmixLibraries()[0])

	mpi := &pmix{libraries: libraries, server: version5}
	require.NoError(t, mpi.connect())
	visit("")
	mpi.close()
	require.Equal(t, "0", users())

	visit("")
	visit("")
	require.Equal(t, "1", users())

	_, err := (&pmix{libraries: func() []string { return libraries()[:1] }}).read("key")
	require.ErrorContains(t, err, "set DFCCL_RENDEZVOUS")
}
