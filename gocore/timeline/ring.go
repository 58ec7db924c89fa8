package timeline

import (
	"sync/atomic"
	"time"

	"dfccl/gocore/call"
	"dfccl/gocore/fault"
	"dfccl/gocore/waits"
)

// Records is how many operations a ring holds.
const Records = 4096

// Moment is something that can happen to an operation.
type Moment int

// The moments.
const (
	Submitted Moment = iota
	// Preempted: it was set aside for want of a peer.
	Preempted
	// Resumed: after that, every peer had come.
	Resumed
	// ThreadWaits and StreamWaits: one began to wait for it.
	ThreadWaits
	StreamWaits
	Ended
	moments
)

// Record is one operation. Only its first two cache lines are written unless it has a key.
type Record struct {
	serial    uint64 // Its place among the process's operations, from 1.
	Group     waits.ID
	Signature call.Signature
	Number    int64 // Or the tag.
	SlotTag   uint64
	// At holds nanoseconds since the ring's epoch, or 0.
	At         [moments]int64
	Slot       uint32
	Outcome    fault.Code
	Rank, Peer uint16
	keyBytes   uint8
	key        [83]byte
}

// Ring has no pointers. Only its own process writes it.
type Ring struct {
	Epoch   int64 // In Unix nanoseconds.
	written atomic.Uint64
	_       [48]byte
	records [Records]Record
}

var epoch = time.Now()

// Start readies a zeroed ring.
func (r *Ring) Start() { r.Epoch = epoch.UnixNano() }

// Entry is an operation's hold on its record, which a later one may take over. The zero Entry records nothing.
type Entry struct {
	record *Record
	serial uint64
}

// Begin records the submission of a call, which has joined a slot or failed to. A nil ring records nothing.
func (r *Ring) Begin(c *call.Call, group waits.ID, rank int, slot uint32, tag uint64) Entry {
	if r == nil {
		return Entry{}
	}
	serial := r.written.Add(1)
	record := &r.records[serial%Records]
	record.serial, record.Group, record.Signature, record.Number = serial, group, c.Signature, int64(c.Number)
	record.Rank, record.Peer, record.Outcome, record.Slot, record.SlotTag = uint16(rank), uint16(c.Peer), fault.OK, slot, tag
	record.At = [moments]int64{Submitted: int64(time.Since(epoch))}
	if c.Kind.Paired() {
		record.Number = c.Tag
	}
	if record.keyBytes = uint8(copy(record.key[:], c.Key)); len(c.Key) > len(record.key) {
		copy(record.key[len(record.key)-3:], "...")
	}
	return Entry{record, serial}
}

func (e Entry) live() bool { return e.record != nil && e.record.serial == e.serial }

// Mark records the first time that a moment comes.
func (e Entry) Mark(moment Moment) {
	if e.live() && e.record.At[moment] == 0 && (moment != Resumed || e.record.At[Preempted] != 0) {
		e.record.At[moment] = int64(time.Since(epoch))
	}
}

// Blocks records that the call that submits the operation also waits for it.
func (e Entry) Blocks(moment Moment) {
	if e.live() {
		e.record.At[moment] = e.record.At[Submitted]
	}
}

// End records the outcome.
func (e Entry) End(err error) {
	if e.live() {
		e.record.Outcome = fault.CodeOf(err)
		e.Mark(Ended)
	}
}

// Since returns when the operation was submitted, if its record is still there.
func (e Entry) Since() (time.Time, bool) {
	if !e.live() {
		return time.Time{}, false
	}
	return epoch.Add(time.Duration(e.record.At[Submitted])), true
}

// Recent returns a copy of the records, oldest first.
func (r *Ring) Recent() (records []Record) {
	last := r.written.Load()
	for serial := max(last, Records) - Records + 1; serial <= last; serial++ {
		if record := r.records[serial%Records]; record.serial == serial {
			records = append(records, record)
		}
	}
	return records
}

// Call returns as much of the call as the record holds.
func (r *Record) Call() *call.Call {
	return &call.Call{
		Signature: r.Signature, Peer: int(r.Peer), Tag: r.Number, Number: uint64(r.Number),
		Key: string(r.key[:min(int(r.keyBytes), len(r.key))]),
	}
}
