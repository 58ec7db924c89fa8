package proxy

import (
	"encoding/binary"
	"encoding/json"
	"errors"

	"dfccl/gocore/call"
	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
	"dfccl/gocore/wire"
)

// The first byte of what one team tells another.
const (
	toldNotice = iota
	toldFailure
)

// notice tells a receiver of a send, as soon as that is submitted. The receiver pairs them up.
type notice struct {
	Number    uint64 // Among those from one rank to another, from 1.
	Tag       int64
	From      uint32
	Signature call.Signature
}

// transfers is a team's part in matching sends and receives. The team's mu covers it.
type transfers struct {
	sent    map[int]uint64 // Notices, by receiver.
	inflows map[int]*inflow
	closed  bool
}

// inflow holds, by tag and oldest first, what has not been matched with one sender.
type inflow struct {
	heard    uint64
	notices  map[int64][]notice
	receives map[int64][]*Job
}

func (t *Team) channel(rank int) uint64 { return hash(t.Table.ID, uint64(rank)) }

func (t *Team) inflow(from int) *inflow {
	if t.inflows[from] == nil {
		t.inflows[from] = &inflow{notices: map[int64][]notice{}, receives: map[int64][]*Job{}}
	}
	return t.inflows[from]
}

func pop[T any](queues map[int64][]T, tag int64) (first T, ok bool) {
	queue := queues[tag]
	if len(queue) == 0 {
		return first, false
	}
	if queues[tag] = queue[1:]; len(queue) == 1 {
		delete(queues, tag)
	}
	return queue[0], true
}

// pair announces a send, or looks for a receive's. The caller holds mu.
func (t *Team) pair(j *Job) error {
	peer, tag := j.task.Peer, j.task.Tag
	if j.task.Kind == plan.Recv {
		in := t.inflow(peer)
		if n, ok := pop(in.notices, tag); ok {
			return t.bind(j, n, t.Rank)
		}
		in.receives[tag] = append(in.receives[tag], j)
		return nil
	}
	t.sent[peer]++
	n := notice{t.sent[peer], tag, uint32(t.Rank), j.task.Signature}
	if peer == t.Rank {
		t.take(n)
	} else {
		body, _ := binary.Append([]byte{toldNotice}, binary.LittleEndian, n) // Its size is fixed.
		t.Peers[peer].Tell(t.channel(peer), body)
	}
	return t.bind(j, n, peer)
}

func (t *Team) bind(j *Job, n notice, receiver int) error {
	theirs := n.Signature
	if theirs.Kind = j.task.Kind; theirs != j.task.Signature {
		return t.Table.Fail(t.disagreement(j, int(n.From), n.Signature.String()))
	}
	j.notice, j.name = n.Number, hash(uint64(n.From), uint64(receiver), n.Number)
	j.tag = j.name
	j.bound.Store(true)
	return nil
}

func (t *Team) disagreement(j *Job, rank int, theirs string) error {
	return fault.New(fault.Mismatch, "ranks disagree on %s: %s passed %s, but %s passed %s",
		j.task.Name(t.Rank), t.Table.Call(rank), theirs, t.Table.Call(t.Rank), j.task.Signature)
}

func (t *Team) take(n notice) {
	in := t.inflow(int(n.From))
	in.heard++
	if j, ok := pop(in.receives, n.Tag); ok {
		_ = t.bind(j, n, t.Rank) // It fails the communicator.
		t.rouse()
	} else {
		in.notices[n.Tag] = append(in.notices[n.Tag], n)
	}
}

// hasSent reports whether word has come of a rank's send that awaits this rank's receive.
func (t *Team) hasSent(rank int, tag int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.inflows[rank] != nil && len(t.inflows[rank].notices[tag]) > 0
}

// Spread tells each other host of the communicator's failure, once, unless it came from one.
func (t *Team) Spread() {
	failure, ok := errors.AsType[*fault.Error](t.Table.Failure())
	if !ok || failure.Relayed || t.spread.Swap(true) {
		return
	}
	text, _ := json.Marshal(failure) // It is plain data.
	for host := range t.Atlas.Hosts {
		if rank := t.Atlas.Agent(host, t.Table.Rank); host != t.Atlas.Host(t.Rank) {
			t.Peers[rank].Tell(t.channel(rank), append([]byte{toldFailure}, text...))
		}
	}
}

func (t *Team) hear(_ *wire.Peer, body []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var n notice
	var failure fault.Error
	if t.closed || len(body) == 0 {
		return
	}
	if body[0] == toldFailure && json.Unmarshal(body[1:], &failure) == nil {
		t.Table.Relay(failure)
	} else if _, err := binary.Decode(body[1:], binary.LittleEndian, &n); err == nil && int(n.From) < t.Atlas.Size() {
		t.take(n)
	}
}
