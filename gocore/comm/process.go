package comm

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"dfccl/gocore/board"
	"dfccl/gocore/fault"
	"dfccl/gocore/heap"
	"dfccl/gocore/rendezvous"
	"dfccl/gocore/waits"
)

const (
	// MaxCommunicators bounds those that one process has open.
	MaxCommunicators = 1024
	// keptClosed is how many closed communicators keep their names, for the timeline.
	keptClosed = 32
)

// Process is what the communicators of one program share: its place in the wait-for
// graph, its board, and the monitor that keeps both fresh. The zero Process is ready.
type Process struct {
	mu         sync.Mutex
	id         waits.ID
	board      *board.Board
	rank       int     // Global.
	comms      []*Comm // Oldest first. Each stays mapped until it has been removed.
	closed     []waits.Group
	peers      map[waits.ID]*peer // This process included.
	opened     int                // Communicators that were not made from another.
	monitoring bool
	changed    bool // The report has changed other than in its pending operations.
	failure    string
	traces     []<-chan struct{} // Each is closed once its trace is no longer to be waited for.

	opening    sync.Mutex // Covers gateways, by which of a communicator's ranks in this process has each.
	gateways   map[int]*gateway
	leftAbroad map[membership]bool // The closed communicators that span hosts.

	syncs     []*syncCall
	statement waits.Statement
	blockedBy uint64 // The fingerprint of the needs of statement.Next.
	census    census
	stalls    stalls
}

var thisProcess Process

// peer is another process, however many communicators it shares with this one.
type peer struct {
	id    waits.ID
	board board.Reader
	heap  *heap.View
	pidfd *os.File // Nil before Linux 5.3, where a death shows as silence.
	users int
	dead  bool
}

func (p *Process) start() (err error) {
	if p.board == nil {
		p.board, err = board.New()
		p.id, p.peers, p.leftAbroad = newID(), map[waits.ID]*peer{}, map[membership]bool{}
	}
	return err
}

func (p *Process) identity() (waits.ID, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.start()
	return p.id, err
}

// introduce returns what peers need to know of this process. The caller closes the files.
func (p *Process) introduce() (id waits.ID, files []*os.File, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.comms) >= MaxCommunicators {
		return 0, nil, fault.New(fault.Limit, "process %d already has %d communicators open, which is the limit", os.Getpid(), MaxCommunicators)
	}
	if err := p.start(); err != nil {
		return 0, nil, err
	}
	heapFile, err := heap.File()
	if err != nil {
		return 0, nil, err
	}
	for _, file := range []*os.File{p.board.File, heapFile} {
		fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			rendezvous.CloseFiles(files)
			return 0, nil, fmt.Errorf("sharing this process's memory: %w", err)
		}
		files = append(files, os.NewFile(uintptr(fd), file.Name()))
	}
	if fd, err := unix.PidfdOpen(os.Getpid(), 0); err == nil {
		files = append(files, os.NewFile(uintptr(fd), "process"))
	}
	p.board.Beat(time.Now())
	return p.id, files, nil
}

// newID asks the kernel. Go's own generator is seeded at exec, so the children of a fork would agree.
func newID() waits.ID {
	var random [8]byte
	_, _ = rand.Read(random[:]) // It never fails.
	return waits.ID(binary.NativeEndian.Uint64(random[:]) | 1)
}

// christen returns the default name of a communicator that is not made from another, and the
// global rank of its rank here. A process that is one rank of its oldest communicator keeps that number.
func (p *Process) christen(rank int) (name string, global int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.comms) == 0 {
		p.opened = 0
		return "", rank
	}
	p.opened++
	if slices.ContainsFunc(p.comms[1:], func(c *Comm) bool { return c.table.ID == p.comms[0].table.ID }) {
		return "", rank
	}
	return fmt.Sprint(p.opened), p.rank
}

// know takes over the files that a process introduced itself with.
func (p *Process) know(id waits.ID, files []*os.File) *peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	known := p.peers[id]
	if known != nil {
		rendezvous.CloseFiles(files)
	} else {
		known = &peer{id: id, board: board.Reader{File: files[0]}, heap: heap.NewView(files[1])}
		if p.peers[id] = known; len(files) > 2 {
			known.pidfd = files[2]
		}
	}
	known.users++
	return known
}

// forget undoes know.
func (p *Process) forget(peers []*peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, known := range peers {
		if known.users--; known.users == 0 {
			delete(p.peers, known.id)
			_, _ = known.board.File.Close(), known.pidfd.Close()
			known.heap.Close()
		}
	}
}

func (p *Process) add(c *Comm) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.comms) == 0 {
		p.rank = c.globalRank
	}
	misleads := len(p.comms) == 0 || p.failure != ""
	p.comms, p.changed, p.failure = append(p.comms, c), true, ""
	if misleads {
		p.refresh(time.Now()) // The process may die before the monitor's next look.
	}
	p.board.Beat(time.Now())
	if !p.monitoring {
		p.monitoring = true
		go p.monitor()
	}
}

func (p *Process) remove(c *Comm) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.comms, p.changed = slices.DeleteFunc(p.comms, func(other *Comm) bool { return other == c }), true
	group := c.describe(nil)
	group.Closed, group.Members, group.Ledger = true, nil, nil
	if c.roster != nil {
		p.leftAbroad[membership{group.ID, group.Rank}] = true
	}
	p.closed = append(p.closed[max(0, len(p.closed)-keptClosed+1):], group)
}

// ended asks the kernel which of some processes have. One that it cannot watch has not.
func ended(peers ...*peer) []bool {
	polls, dead := make([]unix.PollFd, len(peers)), make([]bool, len(peers))
	for i, known := range peers {
		polls[i] = unix.PollFd{Fd: int32(known.pidfd.Fd()), Events: unix.POLLIN} // A nil file's is -1, which poll skips.
	}
	_, _ = unix.Poll(polls, 0) // If it is interrupted, the next one will tell.
	for i := range polls {
		dead[i] = polls[i].Revents&unix.POLLIN != 0
	}
	return dead
}

// findDeaths updates each communicator's view of which ranks have died or left.
func (p *Process) findDeaths() {
	living := slices.DeleteFunc(slices.Collect(maps.Values(p.peers)), func(known *peer) bool { return known.dead })
	for i, dead := range ended(living...) {
		living[i].dead = dead
	}
	for _, c := range p.comms {
		p.changed = c.findDepartures() || p.changed
	}
}
