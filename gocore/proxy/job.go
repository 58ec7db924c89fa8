package proxy

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"sync/atomic"
	"time"

	"dfccl/gocore/arena"
	"dfccl/gocore/call"
	"dfccl/gocore/elem"
	"dfccl/gocore/hier"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
	"dfccl/gocore/task"
	"dfccl/gocore/timeline"
)

// Job is a pending operation. Its Work is for host memory only.
type Job struct {
	call.Work
	team *Team
	task task.Task
	plan hier.Plan
	gate
	ferry
	// serial says that its stream is held until it ends, and that its launch has no other operation.
	serial bool

	name, tag uint64 // The same on every rank. Its parts are named after the tag.
	line      uint64 // Those of one line run in turn. 0 is none.
	notice    uint64 // For a send or a bound receive: its number between the two ranks.
	ordinal   uint64 // Among the team's jobs, from 1, once it is enrolled.

	bound   atomic.Bool // It has its name. Only a receive may lack one.
	begun   atomic.Bool
	matched atomic.Bool // Every rank has begun.
	lost    atomic.Bool // A peer that it needs is out of reach.
	stall   atomic.Pointer[stall]
	blocked atomic.Int64 // The thread that waits for it.

	// The rest is the driver's.
	still   time.Duration // Since it last moved.
	scratch *block
	rooms   [hier.MaxLanes + 1]uint64 // Where each lane's scratch begins.
	lanes   []*lane
}

func (j *Job) onGPU() bool { return j.task.Memory == call.Device }

func (j *Job) partsOnGPU() bool { return j.onGPU() && !j.ferried }

// Prepare takes the place of task.Task.Prepare, for a call that has passed Check. alone
// says that the call blocks, and is in no batch.
func (t *Team) Prepare(op *task.Task, alone bool) error {
	j := &Job{team: t, serial: alone && op.Stream != call.NoStream}
	if op.Errand, op.Route = j, nil; op.Memory != call.Device {
		return nil
	}
	op.Route = t.GPU.Layout().Alone()
	if j.ferried = t.ferries(&op.Call); j.ferried {
		op.Plan = t.Library.PlanFerry(&j.extents, max(op.InputBytes, op.OutputBytes))
	} else {
		t.Library.Plan(&t.GPU.Layout().Machine, plan.Request{Kind: plan.Barrier}, &op.Plan)
	}
	if op.Peer != call.AnySource {
		return nil
	}
	// Its source turns up on a goroutine, which must not need CUDA. One on another host takes the most.
	j.task.Call = op.Call
	j.task.Peer = t.Atlas.Agent((t.Atlas.Host(t.Rank)+1)%len(t.Atlas.Hosts), 0)
	j.makePlan()
	return j.provide()
}

func (j *Job) makePlan() {
	c := &j.task.Call
	j.team.Atlas.Plan(hier.Request{
		Request: c.Request(), Rank: j.team.Rank, Peer: c.Peer,
		Device: j.partsOnGPU(), Scales: c.Reduction == elem.PremulSum, InPlace: c.Overlaps() && !j.ferried,
	}, &j.plan)
}

// measure lays out the scratch, and returns its size.
func (j *Job) measure(w *hier.Wave) (bytes uint64) {
	var needs [hier.MaxLanes]uint64
	for number := range j.plan.Waves {
		j.plan.Wave(number, w)
		needs[number%j.plan.Lanes] = max(needs[number%j.plan.Lanes], w.Scratch)
	}
	if j.plan.Meets {
		j.plan.Wave(hier.Prelude, w)
		needs[0] = max(needs[0], w.Scratch)
	}
	j.rooms[0] = j.berth(hier.Scratch)
	for l, need := range needs {
		j.rooms[l+1] = j.rooms[l] + need
	}
	return j.rooms[hier.MaxLanes]
}

// Enrol gives the job its place among the communicator's operations.
func (j *Job) Enrol(c call.Call, ring *timeline.Ring) (number uint64, _ timeline.Entry, _ error) {
	if c.MustFind && !j.team.hasSent(c.Peer, c.Tag) {
		return 0, timeline.Entry{}, match.ErrNotFound // This spares the planning.
	}
	j.task.Call, j.task.Timeline, j.task.Errand = c, ring, j
	err := j.team.enrol(j)
	return j.task.Number, j.task.Entry, err
}

func (t *Team) enrol(j *Job) error {
	if j.makePlan(); j.onGPU() {
		if err := j.provide(); err != nil {
			return err
		}
		j.moor()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopped != nil {
		return t.stopped
	}
	if len(t.jobs) >= arena.Slots {
		return match.TooMany(&j.task.Call)
	}
	if j.task.MustFind && len(t.inflow(j.task.Peer).notices[j.task.Tag]) == 0 {
		return match.ErrNotFound
	}
	if j.task.Kind.Paired() {
		if err := t.pair(j); err != nil {
			return err
		}
	} else {
		t.christen(j)
	}
	j.task.Begin(t.Table)
	t.enrolled++
	j.ordinal = t.enrolled
	t.jobs[j] = struct{}{}
	if j.line != 0 {
		t.lines[j.line] = append(t.lines[j.line], j)
	}
	if j.line == 0 || len(t.lines[j.line]) == 1 {
		t.arrivals = append(t.arrivals, j)
	}
	t.rouse()
	return nil
}

// christen names a collective as match.Table.Join does. The uses of one key have one name, so
// they run in turn.
func (t *Team) christen(j *Job) {
	const inOrderLine = 1
	c := &j.task.Call
	if c.Key == "" {
		sequence := uint64(0)
		if c.InOrder && j.onGPU() {
			sequence = 1 // Its stand-ins keep the order.
		} else if c.InOrder {
			j.line = inOrderLine
		}
		c.Number = t.numbers[sequence]
		t.numbers[sequence]++
		j.name = hash(sequence, c.Number)
	} else {
		sum := sha256.Sum256([]byte(c.Key))
		if j.name = binary.LittleEndian.Uint64(sum[:]); c.Captured {
			t.captures[j.name]++
			j.name = hash(j.name, t.captures[j.name])
		} else {
			j.line = j.name
		}
	}
	captured := uint64(0)
	if c.Captured {
		captured = 1
	}
	j.tag = hash(j.name, c.Count, uint64(c.Kind), uint64(c.Type), uint64(c.Reduction), uint64(c.Memory), uint64(c.Root), captured)
	j.bound.Store(true)
}

// dismiss takes a job off the books. The caller holds mu.
func (t *Team) dismiss(j *Job) {
	delete(t.jobs, j)
	switch line := t.lines[j.line]; {
	case len(line) == 1:
		delete(t.lines, j.line)
	case len(line) > 1:
		line[0], t.lines[j.line], t.arrivals = nil, line[1:], append(t.arrivals, line[1])
	}
}

// depth returns how many jobs of the same name come before one. The caller holds mu.
func (t *Team) depth(j *Job) int {
	if j.line != j.name {
		return 0
	}
	return max(0, slices.Index(t.lines[j.line], j))
}

func hash(words ...uint64) uint64 {
	sum := uint64(len(words))
	for _, word := range words {
		sum = match.Mix(match.Mix(sum+1) ^ word)
	}
	return sum
}
