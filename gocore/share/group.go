package share

import (
	"math/bits"
	"slices"
	"sync/atomic"
	"unsafe"

	"dfccl/gocore/cuda"
	"dfccl/gocore/shm"
)

// Quiet runs calls that wait for resident kernels, and reports true, if the context has no
// operation pending. None is submitted meanwhile.
type Quiet func(calls func()) bool

// Peers is how a group sees the other ranks' processes. It lasts until Release.
type Peers interface {
	Died(rank int) bool
	Release()
}

// Options describe one rank of a communicator.
type Options struct {
	Rank, Size int
	Region     *shm.Region
	Offset     uint64 // Of the Bytes in Region.
	Limit      uint64
	// A bit for each rank in this process, and for each on another GPU.
	Here, Far uint64
	Peers     Peers
}

// Group is one rank's part in a communicator's sharing.
type Group struct {
	Options
	context cuda.Context
	quiet   Quiet
	desks   []desk

	// Under the lock.
	loans  [MaxWindows]*Loan
	closed bool

	// The tender's.
	read     uint64 // Mail that has been dealt with.
	mappings int
}

// Open starts a rank's sharing.
func Open(options Options, context cuda.Context, quiet Quiet) *Group {
	options.Region.Hold()
	g := &Group{
		Options: options, context: context, quiet: quiet,
		desks: unsafe.Slice((*desk)(options.Region.At(options.Offset)), options.Size),
	}
	state.Lock()
	defer state.Unlock()
	state.groups = append(state.groups, g)
	return g
}

// Close gives back, in the background, all that the group maps and lends. The rank must submit no
// more operations.
func (g *Group) Close() {
	state.Lock()
	defer state.Unlock()
	g.closed = true
	rouse()
}

// Died reports whether a rank's process has ended. It is false once the group has given everything back.
func (g *Group) Died(rank int) bool {
	state.Lock()
	defer state.Unlock()
	return slices.Contains(state.groups, g) && g.Peers.Died(rank)
}

// Expect tells the group of an operation that could use a peer's buffer, so that it looks for windows.
func (g *Group) Expect() { rouse() }

// Loan is an allocation's window in one group.
type Loan struct {
	allocation *allocation
	group      *Group
	index      int
	wanted     uint64       // A bit for each reader.
	users      atomic.Int32 // Pending operations. It rises only under the lock.
	posted     bool         // The window is filled in.
}

func (l *Loan) window() *window { return &l.group.desks[l.group.Rank].windows[l.index] }

// Offer returns a loan of an allocation if all the readers map it, and otherwise asks them to.
// The caller must Return the loan once its operation has ended.
func (g *Group) Offer(id, readers uint64) *Loan {
	state.Lock()
	defer state.Unlock()
	a := state.byID[id]
	if a == nil || a.fate != offered || g.closed {
		return nil
	}
	state.clock++
	a.lastUse = state.clock
	at := slices.IndexFunc(a.loans, func(l *Loan) bool { return l.group == g })
	if at < 0 {
		g.lend(a, readers)
		return nil
	}
	l := a.loans[at]
	if l.wanted |= readers; !l.posted || l.window().recalled.Load() {
		return nil
	}
	for ; readers != 0; readers &= readers - 1 {
		if l.window().readers[bits.TrailingZeros64(readers)].Load() <= refused {
			return nil
		}
	}
	l.users.Add(1)
	return l
}

func (g *Group) lend(a *allocation, readers uint64) {
	index := slices.Index(g.loans[:], nil)
	if index < 0 || !a.deserves(g.Limit) {
		return
	}
	if !slices.Contains(state.active, a) {
		state.active = append(state.active, a)
	}
	g.loans[index] = &Loan{allocation: a, group: g, index: index, wanted: readers}
	a.loans, a.quiet = append(a.loans, g.loans[index]), g.quiet
}

// Address translates an address in the allocation for one of the readers.
func (l *Loan) Address(reader int, address cuda.Ptr) uint64 {
	return l.window().readers[reader].Load() + uint64(address-l.allocation.Start)
}

// Return ends an operation's use. The loan may be nil.
func (l *Loan) Return() {
	if l != nil {
		l.users.Add(-1)
	}
}
