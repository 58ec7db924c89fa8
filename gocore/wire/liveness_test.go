package wire

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"dfccl/gocore/fault"
)

const (
	childVariable = "WIRE_TEST_PARENT"
	echoSize      = 32 << 20
)

// TestChild is the other process. It sends one large message back.
func TestChild(t *testing.T) {
	var card Card
	if json.Unmarshal([]byte(os.Getenv(childVariable)), &card) != nil {
		t.Skip("other tests run this one")
	}
	n := newNode(t, Config{})
	p := peerOf(t, n, card)
	require.NoError(t, json.NewEncoder(os.Stdout).Encode(n.Card()))
	data := make([]byte, echoSize)
	require.NoError(t, p.wait(t, p.recv(Tag{}, data)))
	require.NoError(t, p.wait(t, p.send(Tag{}, data)))
}

// startChild returns once the child is connected and has granted.
func startChild(t *testing.T, settings ...string) (*Peer, *os.Process) {
	n := newNode(t, Config{})
	text, err := json.Marshal(n.Card())
	require.NoError(t, err)
	child := exec.Command(os.Args[0], "-test.run=^TestChild$")
	child.Env = append(append(os.Environ(), settings...), childVariable+"="+string(text))
	_, err = child.StdinPipe()
	require.NoError(t, err)
	out, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	t.Cleanup(func() { _, _ = child.Process.Kill(), child.Wait() })
	var card Card
	require.NoError(t, json.NewDecoder(out).Decode(&card))
	p := peerOf(t, n, card)
	eventually(t, func() bool { return locked(n, func() bool { return len(p.ahead) > 0 }) })
	return p, child.Process
}

func requireEcho(t *testing.T, p *Peer, send *Request) {
	got := make([]byte, echoSize)
	require.NoError(t, p.wait(t, p.recv(Tag{}, got)))
	require.NoError(t, p.wait(t, send))
	require.True(t, bytes.Equal(content(0, echoSize), got))
}

func TestKilledPeerIsNamed(t *testing.T) {
	p, child := startChild(t)
	require.NoError(t, child.Kill())
	eventually(t, func() bool { return p.Err() != nil })
	require.Equal(t, fault.Peer, fault.CodeOf(p.Err()))
	require.ErrorContains(t, p.Err(), "its process has exited")
}

// forkOnSignal forks a child that lives until its input ends.
const forkOnSignal = `
#include <signal.h>
#include <unistd.h>
static void split(int signal) {
  char byte;
  if (fork() == 0) _exit(read(0, &byte, 1));
  kill(getpid(), SIGKILL);
}
__attribute__((constructor)) static void arm(void) {
  sigaction(34, &(struct sigaction){.sa_handler = split, .sa_flags = SA_ONSTACK}, 0);
}`

func TestKilledPeerIsNamedThoughItsForkLives(t *testing.T) {
	library := filepath.Join(t.TempDir(), "fork.so")
	cc := exec.Command("cc", "-shared", "-fPIC", "-o", library, "-xc", "-")
	cc.Stdin = strings.NewReader(forkOnSignal)
	output, err := cc.CombinedOutput()
	require.NoError(t, err, string(output))
	p, child := startChild(t, "LD_PRELOAD="+library)
	require.NoError(t, child.Signal(unix.Signal(34)))
	eventually(t, func() bool { return p.Err() != nil })
	require.ErrorContains(t, p.Err(), "its process has exited")
}

// These mostly wait, so they run at once, however few the cores.
func TestLiveness(t *testing.T) {
	t.Parallel()
	var tests sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"stopped": stoppedPeerIsNotDead, "no descriptors": peerWithNoDescriptorsIsWaitedFor,
		"cut off": cutOffPeerIsNamed, "absent": absentPeerIsRetriedAndThenNamed,
		"last words": lastWordsOutliveAQuietConnection,
	} {
		tests.Go(func() { t.Run(name, test) })
	}
	tests.Wait()
}

// Every link's window is full, so the kernel's probes back off beyond the limit.
func stoppedPeerIsNotDead(t *testing.T) {
	p, child := startChild(t)
	require.NoError(t, child.Signal(unix.SIGSTOP))
	send := p.send(Tag{}, content(0, echoSize))
	for range 200 {
		p.Tell(1, content(0, MaxTell))
	}
	time.Sleep(silenceLimit + 4*time.Second)
	require.NoError(t, p.Err())
	require.Less(t, locked(p.node, func() time.Duration { return p.silence }), quietLimit+time.Second)
	require.NoError(t, child.Signal(unix.SIGCONT))
	requireEcho(t, p, send)
}

func peerWithNoDescriptorsIsWaitedFor(t *testing.T) {
	p, child := startChild(t)
	var limit unix.Rlimit
	require.NoError(t, unix.Prlimit(child.Pid, unix.RLIMIT_NOFILE, nil, &limit))
	require.NoError(t, unix.Prlimit(child.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: limit.Max}, nil))
	send := p.send(Tag{}, content(0, echoSize))
	time.Sleep(time.Second)
	require.True(t, pending(send))
	require.NoError(t, unix.Prlimit(child.Pid, unix.RLIMIT_NOFILE, &limit, nil))
	requireEcho(t, p, send)
}

// Sockets that demand the highest TTL drop every packet, which is a partition for any user.
func cutOffPeerIsNamed(t *testing.T) {
	a, b := newPair(t, Config{})
	roundTrip(t, a, b, 1)
	b.node.mu.Lock()
	defer b.node.mu.Unlock()
	for _, s := range b.node.sockets {
		require.NoError(t, unix.SetsockoptInt(s.fd, unix.IPPROTO_IP, unix.IP_MINTTL, 255))
	}
	err := a.wait(t, a.recv(Tag{}, nil))
	require.Equal(t, fault.Peer, fault.CodeOf(err))
	require.ErrorContains(t, err, "cut off")
}

// A node is held up while its peer speaks and exits, and then looks at its timers first.
func lastWordsOutliveAQuietConnection(t *testing.T) {
	a, b := newPair(t, Config{})
	roundTrip(t, a, b, 1)
	got := make([]byte, 10)
	recv := b.recv(Tag{}, got)
	locked(b.node, func() bool {
		a.send(Tag{}, []byte("last words"))
		a.node.Close()
		b.links[0].socket.write([]byte{0}) // It draws a reset, and the heartbeats stop.
		time.Sleep(quietLimit + tick)
		b.node.tend()
		return true
	})
	require.NoError(t, b.wait(t, recv))
	require.Equal(t, "last words", string(got))
}

func absentPeerIsRetriedAndThenNamed(t *testing.T) {
	var logged atomic.Bool
	x := newNode(t, Config{Log: func(line string) { logged.Store(strings.Contains(line, "refused")) }})
	// A port that is bound, so that nobody else gets it, but does not listen.
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	defer unix.Close(fd)
	require.NoError(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := unix.Getsockname(fd)
	require.NoError(t, err)
	card := newCard(Config{})
	card.Addresses = append(card.Addresses, addrPort(bound))
	p := peerOf(t, x, card)
	require.ErrorContains(t, p.wait(t, p.recv(Tag{}, nil)), "connection refused")
	require.True(t, logged.Load())
}
