// Package abi defines the memory that Go and the daemon kernel share. The
// kernel's layout.h is generated from it. Addresses are the GPU's. It imports
// only plan.
package abi

import "dfccl/gocore/plan"

const (
	// Records bounds the operations in flight on one GPU context.
	Records = 1 << 14
	// ActiveWords is the size of the set of queued records. Record i is bit
	// i/ActiveWords of word i%ActiveWords, which spreads a search over the threads.
	ActiveWords = Records / 32
	// Threads is the size of a block that moves data.
	Threads = 512
	// MaxFused bounds the operations of one launch. Its parameters must fit in 4 KiB.
	MaxFused = 8
)

// Flags of an Op.
const (
	// FlagReport: put the end on the completion queue.
	FlagReport = 1 << iota
	// FlagCaptured: the operation is part of a graph, and runs once per replay.
	FlagCaptured
	// FlagBuffered: pushing with a credit finishes the operation.
	FlagBuffered
	// FlagStreaming: the buffers are too large to stay in the cache.
	FlagStreaming
	// FlagFollowed: an operation on another stream may wait for this one.
	FlagFollowed
	// FlagFirstInGraph: a replay is held while Latest is set.
	FlagFirstInGraph
	// FlagDirect: the seat offers the direct pass.
	FlagDirect
	// FlagOneGPU: every seat, every arena and this seat's buffers are on this GPU.
	FlagOneGPU
	// FlagFerries: the early step is a plain copy, which the seat's header publishes.
	FlagFerries
)

// Bits of the word at Op.Abandon.
const (
	AbandonPlain = 1 << iota
	AbandonCaptured
	// DeadShift is where a bit for each dead rank begins, as far as they fit.
	DeadShift = 8
)

// Pass is a plan.Pass.
type Pass struct {
	Program      uint64 // 0 if there is no such pass.
	Piece, Total uint64
	Chunk        uint32
	Rounds       uint32
	ProgramBytes uint32
	Lanes        uint32
}

// Op is all that a kernel needs to run one operation.
type Op struct {
	Input, Output uint64
	// First is the eager pass or, with FlagDirect, the direct one. Staged runs if a seat cannot offer it.
	First, Staged Pass
	Arenas        uint64 // Seat 0's. The other seats' follow, Stride apart, modulo 2^64.
	Stride        uint64
	Home          uint64 // This seat's arena.
	Extents       uint64 // A plan.Plan's, or 0.
	State         uint64 // This seat's match.Place. The other seats' are PlaceStride apart.
	Abandon       uint64
	// Wakes holds, where ranks take turns on a GPU, the match.Member.Wake of seat 0 and the
	// distance to the next seat's. Otherwise it is zero.
	Wakes    [2]uint64
	FirstTag uint64 // Each replay of a captured operation adds one.
	// Ticket is even, and grows with each operation on this context.
	Ticket uint64
	// Rows are in this seat's arena. Replays alternate between them, since a seat
	// may be one replay ahead of another.
	Rows [2]uint64
	// The addresses, at this seat, of Route's fields of the same names. A search
	// may read a record while it is reused, so each must be valid by itself.
	Freed, Uses, Turn uint64
	// Spoiled is a word that is set once this rank has abandoned an operation of the
	// communicator. No later one is offered, since its input may be that one's output.
	Spoiled uint64
	// Latest is a word that holds the ticket of the last uncaptured FlagFollowed operation, while it is queued.
	Latest uint64
	// The operation is held until the Record.Ended at After, unless that is 0, is AfterTicket.
	After, AfterTicket uint64
	// Lent holds, with FlagDirect, this seat's input and output as each seat that uses them maps them.
	Lent   [2][plan.MaxDirectSeats]uint64
	Route  Route
	Record uint32
	// Lanes is how many this seat runs. Those that the agreed pass lacks end at the match. If it
	// has more, they must have nothing to do at this seat.
	Lanes           uint32
	Type, Reduction uint32
	Flags           uint32
	Priority        int32
}

// Route is what kernels need of an arena.Route, in whole words, which they read for free.
type Route struct {
	Inbox, Buffer, Acks, Stage, Signals uint32
	Writers                             uint32 // arena.Layout's.
	Seat, Seats, Leader, Credits        uint32
	// The seat looks at Purse credits, from FirstCredit on.
	FirstCredit, Purse uint32
}

// Roles of a Launch.
const (
	// RoleRun starts Op, and ends when it has ended.
	RoleRun = iota
	// RolePost starts Op, and queues what cannot be done at once.
	RolePost
	// RoleAwait ends when Op, which another launch starts, has ended.
	RoleAwait
	// RoleRunGate holds back a wide RoleRun until every seat has arrived.
	RoleRunGate
	// RoleAwaitGate does the same for a wide RoleAwait.
	RoleAwaitGate
	// RoleSettle ends when the last replay of Op has, which its graph need not have waited for.
	RoleSettle
	// RoleAttempt does what it can for Op, ahead of a wait for this seat's wake word.
	RoleAttempt
	// RoleDaemon serves the queued operations until none can move. It is a Batch of none.
	RoleDaemon
	// RoleProbe only stores Op's tag in each seat's row, to prove that such stores arrive.
	RoleProbe
)

// Launch is the kernel's parameter.
type Launch struct {
	Op        Op
	Scheduler uint64
	Mailbox   uint64
	Role      uint64
}

// Batch is the parameter of the kernel that starts several operations side by side, as
// RoleRun or RolePost, or that is a RoleAwait for them all. None may be captured, and under RoleRun none may follow another.
type Batch struct {
	Scheduler uint64
	Mailbox   uint64
	Role      uint32
	Count     uint32
	Ends      [MaxFused]uint32 // Each operation has the blocks from the last one's end to its own.
	Ops       [MaxFused]Op
}

// Context is where a lane left off.
type Context struct {
	Iteration uint32
	Row       uint16 // Within a step that reads packets.
	Step      uint8
	Phase     uint8
}

// Record is a GPU's state for one operation.
type Record struct {
	// Starters counts, above bit MaxLanes, the blocks that have left the launch
	// that starts the operation. The bits below are the lanes that they finished.
	Starters uint64
	// Arrivals counts the blocks of that launch that have begun.
	Arrivals uint64
	// Settled, for the first operation of a Batch, counts above bit MaxFused those that have
	// ended or been queued. The bits below are those queued.
	Settled uint64
	// Ended is Ticket-1 while the operation is queued, and Ticket after.
	Ended uint64
	// Replays counts the finished replays of the operation whose ticket is Replayed.
	Replayed, Replays uint64
	Unclaimed         uint64 // A bit per lane.
	Unfinished        uint32 // Lanes.
	Abandoned         uint32
	Finished          uint32 // Lanes of a direct pass that have done their moves.
	_                 uint32
	Tag, Row          uint64 // Of this replay.
	Op                Op
	Contexts          [plan.MaxLanes]Context
}

// Scheduler is the device memory that all launches on one context share.
type Scheduler struct {
	Taken        uint32 // From the submission queue.
	Completed    uint32 // Onto the completion queue.
	DaemonGone   uint32 // Blocks of the running daemon that have left.
	DaemonExits  uint32
	DaemonBlocks uint64 // Resident now.
	MovedAt      uint64 // When a block that leaves when idle last got anywhere.
	Preemptions  uint64
	Active       [ActiveWords]uint32
	Records      [Records]Record
}

// A completion holds the record, CompletionAbandoned, and above bit 32 its place in the queue plus one.
const CompletionAbandoned = 1 << 16

// Mailbox is the pinned host memory that all launches on one context share. Each
// queue has room for every record, so neither can fill.
type Mailbox struct {
	// Written by Go, and read by kernels as one word.
	Submitted uint32
	Alarm     uint32 // Non-zero while some queued operation may have to be abandoned.
	_         [15]uint64
	// Written by kernels.
	Preemptions uint64
	DaemonExits uint32
	_           [29]uint32
	Completions [Records]uint64
	Submissions [Records]Op
	// Succeeded, written by Go, holds the ticket of a blocking operation whose end need not be
	// reported, because the report of a later one will imply it. Kernels read only the first of each pair.
	Succeeded [Records][2]uint64
}
