package match

import (
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"dfccl/gocore/arena"
	"dfccl/gocore/call"
	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
	"dfccl/gocore/shm"
)

// Phase is how far one seat has got with an operation.
type Phase uint64

// The phases, in order. A state is a tag above PhaseBits of phase.
const (
	// Arriving: the stream has reached the operation's gate.
	Arriving Phase = iota + 1
	// Held: the seat has queued the operation behind another, and has sent no header.
	Held
	// Offered: the seat has sent its header.
	Offered
	// Queued: the seat has set the operation aside for any kernel to resume.
	Queued
	// Abandoned: the seat gave up.
	Abandoned
	// Replayed: a captured operation has finished, and keeps its slot.
	Replayed
	// Done: the seat has no more use for the slot.
	Done

	PhaseBits = 3
)

// Place is one seat's entry for one slot. Kernels write State and read Scale.
type Place struct {
	State atomic.Uint64
	Scale float64
}

// PlaceStride is the distance between two seats' places for one slot.
const PlaceStride = arena.Slots * uint64(unsafe.Sizeof(Place{}))

// Member is one rank's entry.
type Member struct {
	Bell shm.Bell // Rung after each store into the rank's host arena.
	// CPU is one more than where the rank last waited for a host operation.
	CPU     atomic.Uint32
	_       [12]uint32
	relayed bool
	// AbandonErrands is Abandon for the kernels that stand for operations which span hosts.
	AbandonErrands atomic.Uint32
	// Abandon tells the rank's own kernels to give up.
	Abandon  atomic.Uint32
	presence atomic.Uint32
	// Wake is what the rank's parked streams wait for. Kernels clear it, and anybody may set it.
	Wake atomic.Uint64
	// Faulted says that the rank's CUDA context has failed, so none of its kernels runs.
	Faulted atomic.Bool

	code   fault.Code
	length uint32
	groups [plan.MaxSeats]uint64 // Of fault.Error, up to the first 0.
	text   [1968]byte

	_ [236]byte // Keeps the pinned part a whole number of pages.
	// HeapWanted is how many bytes of its heap the rank would like its peers to map.
	HeapWanted atomic.Uint64
	// HeapsMapped is how many of HeapUnit it maps of each rank's. Both only grow.
	HeapsMapped [plan.MaxSeats]atomic.Uint32
}

// HeapUnit divides the length of any mapping of a heap.
const HeapUnit = 1 << 20

type head struct {
	failed  atomic.Uint32 // 1 + the rank whose Member holds the failure.
	rounds  [plan.MaxSeats]Round
	_       [1<<16 - 8 - plan.MaxSeats*unsafe.Sizeof(Round{})]byte
	members [plan.MaxSeats]Member
}

// Table is one rank's view of the shared table.
type Table struct {
	Rank, Size int
	Timeout    time.Duration
	Region     *shm.Region
	Interrupt  call.Interrupt
	Names

	head   *head
	places [][arena.Slots]Place
	slots  *[arena.Slots]entry
	news   *[plan.MaxSeats]News
	notes  []notes

	// Dead has a bit for each rank whose process this rank knows to have ended.
	Dead atomic.Uint64

	mu      sync.Mutex // Orders this rank's joins.
	next    [2]uint64  // The numbers of the next unkeyed collectives.
	rover   uint32     // Where the search for a free slot goes on.
	failing sync.Once
}

// PinnedBytes is the length of the part of the table that kernels use. It comes first.
func PinnedBytes(size int) uint64 {
	return uint64(unsafe.Sizeof(head{})) + uint64(max(size, 2))*PlaceStride
}

// Bytes is the length of the table of a communicator.
func Bytes(size int) uint64 {
	const page = 4096
	return (notesOffset(size) + uint64(size)*uint64(unsafe.Sizeof(notes{})) + page - 1) / page * page
}

// notes is what one rank leaves for the others, in case something goes wrong.
type notes struct {
	splits [keptSplits]splits
	Survivor
}

func notesOffset(size int) uint64 {
	return newsOffset(size) + uint64(unsafe.Sizeof([plan.MaxSeats]News{}))
}

func newsOffset(size int) uint64 {
	return PinnedBytes(size) + uint64(unsafe.Sizeof([arena.Slots]entry{}))
}

// Open views the start of region, which was zero before any rank opened it.
func Open(region *shm.Region, rank, size int, timeout time.Duration) *Table {
	return &Table{
		Rank: rank, Size: size, Timeout: timeout, Region: region,
		head:   (*head)(region.At(0)),
		places: unsafe.Slice((*[arena.Slots]Place)(region.At(uint64(unsafe.Sizeof(head{})))), max(size, 2)),
		slots:  (*[arena.Slots]entry)(region.At(PinnedBytes(size))),
		news:   (*[plan.MaxSeats]News)(region.At(newsOffset(size))),
		notes:  unsafe.Slice((*notes)(region.At(notesOffset(size))), size),
	}
}

// Member returns a rank's entry.
func (t *Table) Member(rank int) *Member { return &t.head.members[rank] }

// News returns a rank's news.
func (t *Table) News(rank int) *News { return &t.news[rank] }

// Place returns a seat's entry for a slot.
func (t *Table) Place(slot uint32, seat int) *Place { return &t.places[seat][slot] }

// State joins a tag and a phase. A place's states only grow, so a later operation
// in the same slot reads as past the end of an earlier one.
func State(tag uint64, phase Phase) uint64 { return tag<<PhaseBits | uint64(phase) }

// Load returns the tag and phase of a place.
func (p *Place) Load() (tag uint64, phase Phase) {
	state := p.State.Load()
	return state >> PhaseBits, Phase(state & (1<<PhaseBits - 1))
}

// Reached reports whether the seat has got as far as phase with the operation that has tag.
func (p *Place) Reached(tag uint64, phase Phase) bool { return p.State.Load() >= State(tag, phase) }

const (
	closing = 1 + iota
	left
)

// StopSubmitting tells the peers that this rank will join no more operations.
func (t *Table) StopSubmitting() { t.Member(t.Rank).presence.CompareAndSwap(0, closing) }

// MaySubmit reports whether a rank has yet to call StopSubmitting or Leave.
func (t *Table) MaySubmit(rank int) bool { return t.Member(rank).presence.Load() < closing }

// Leave tells the peers that this rank will do no more.
func (t *Table) Leave() { t.Member(t.Rank).presence.Store(left) }

// Left reports whether a rank has called Leave.
func (t *Table) Left(rank int) bool { return t.Member(rank).presence.Load() == left }
