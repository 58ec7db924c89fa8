package wire

import (
	"cmp"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"dfccl/gocore/fault"
)

// Config is a node's settings.
type Config struct {
	// Protocol must be the same on nodes that talk.
	Protocol string
	// Interfaces and Family are the values of NCCL_SOCKET_IFNAME and NCCL_SOCKET_FAMILY.
	Interfaces, Family string
	// Toward is the rendezvous's host or address, if known. The interface that routes
	// there is the default, and comes first among those that Interfaces names.
	Toward string
	// Patience is how long transient failures are retried. The default is a minute.
	Patience time.Duration
	// Fabric, if both sides have one, carries large payloads.
	Fabric Fabric
	// Pumps is how many threads may help with large payloads over TCP.
	Pumps int
	// Log is called on the node's goroutine.
	Log func(string)
}

// Stats counts TCP traffic, with its framing.
type Stats struct {
	Connections              int // Established now.
	Reconnects               int
	BytesSent, BytesReceived uint64
}

// A Node is a process's end of the wire, which all its groups share. Any goroutine may
// call its methods and those of its peers.
type Node struct {
	config   Config
	card     Card
	protocol uint64
	nics     []nic
	born     time.Time
	epoll    int
	perch    *perch
	bell     bell
	slept    atomic.Uint64 // The bell's rings as of the last Sleep.
	attended atomic.Bool   // A caller has polled since the goroutine last looked.
	nap      atomic.Int64  // If not 0, the longest sleep: the fabric has work, and no fd.
	due      atomic.Int64  // When the goroutine must next take the lock. Written under it.

	mu        sync.Mutex
	closed    bool
	sockets   map[int32]*socket
	listeners []*socket
	strangers []*socket
	peers     map[uint64]*Peer
	used      []*Peer
	touched   []*Peer
	forgotten map[uint64]error
	flushers  int
	pumps     []*pump
	stats     Stats
	mailroom

	offloading  []*Peer
	offloadedAt time.Duration

	ticked     time.Duration
	parked     bool // The goroutine is on its perch, or about to be.
	complained time.Duration
	complaints []string

	events  [64]unix.EpollEvent
	scratch [lookahead]byte
}

var errClosed = &fault.Error{Code: fault.Closed, Text: "this process has closed its connections"}

// Open listens on the chosen interfaces.
func Open(config Config) (*Node, error) {
	nics, err := findNICs(config)
	if err != nil {
		return nil, err
	}
	return open(config, nics)
}

func open(config Config, nics []nic) (_ *Node, err error) {
	config.Patience = cmp.Or(config.Patience, time.Minute)
	n := &Node{
		config: config, card: newCard(config), protocol: protocolSum(config.Protocol), nics: nics, born: time.Now(),
		sockets: map[int32]*socket{}, peers: map[uint64]*Peer{}, forgotten: map[uint64]error{},
		handlers: map[uint64]func(*Peer, []byte){}, unheard: queues{},
	}
	if n.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, fmt.Errorf("creating an epoll: %w", err)
	}
	if n.perch, err = newPerch(n.epoll); err != nil {
		_ = unix.Close(n.epoll)
		return nil, fmt.Errorf("creating an epoll: %w", err)
	}
	err = n.bell.open()
	for i := 0; i < len(nics) && err == nil; i++ {
		err = n.listen(nics[i].prefix.Addr())
	}
	n.startPumps()
	go n.run()
	if err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// Card is what another node needs to reach this one. The caller must not change it.
func (n *Node) Card() Card { return n.card }

func (n *Node) now() time.Duration { return time.Since(n.born) }

// unlock first writes what was queued under the lock, so that frames share system calls.
func (n *Node) unlock() {
	for i := 0; i < len(n.touched); i++ {
		p := n.touched[i]
		p.advance()
		p.touched = false
	}
	n.touched = n.touched[:0]
	n.mu.Unlock()
}

func only(group uint64) func(uint64) bool {
	return func(other uint64) bool { return other == group }
}

// Forget ends a group's requests with cause, and all its later ones, and drops what
// arrives for it. Their buffers are free on return, but for those that the fabric holds,
// whose requests end when it lets go. The peers' requests stay until they forget too.
func (n *Node) Forget(group uint64, cause error) {
	n.mu.Lock()
	defer n.unlock()
	if cause == nil {
		cause = fault.New(fault.Closed, "the group is closed")
	}
	n.forgotten[group] = cmp.Or(n.forgotten[group], cause)
	delete(n.handlers, group)
	n.takeUnheard(group, (*Request).recycle)
	for _, p := range n.used {
		p.endAll(only(group), cause)
		p.early.remove(only(group), p.dropEarly)
		maps.DeleteFunc(p.ahead, func(tag Tag, _ grant) bool { return tag.Group == group })
	}
}

// Stats returns the counts so far.
func (n *Node) Stats() Stats {
	n.mu.Lock()
	defer n.mu.Unlock()
	stats := n.stats
	for _, s := range n.sockets {
		if s.stage == established {
			stats.Connections++
		}
	}
	return stats
}

// Close ends every request and connection. What has not been flushed may be lost.
func (n *Node) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return
	}
	n.closed = true
	// The listeners go first, so that a peer that dials again is refused.
	for _, s := range append(n.listeners, n.strangers...) {
		n.discard(s)
	}
	for _, p := range n.peers {
		p.fail(errClosed)
	}
	for _, p := range n.pumps {
		close(p.wake)
	}
	clear(n.handlers)
	n.alarm(-1)
}
