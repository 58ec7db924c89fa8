package proxy

import (
	"unsafe"

	"dfccl/gocore/call"
	"dfccl/gocore/elem"
	"dfccl/gocore/fault"
	"dfccl/gocore/gpu"
	"dfccl/gocore/hier"
	"dfccl/gocore/plan"
	"dfccl/gocore/reduce"
	"dfccl/gocore/task"
	"dfccl/gocore/wire"
)

// part is a step that is under way, on an executor if it has work, and otherwise on the wire.
type part struct {
	work   *call.Work
	gpu    *gpu.Work
	copies bool // It is this rank's alone.
	shared
	request wire.Request
	peer    int // Of the request.
}

func (l *lane) take() *part {
	if l.busy == len(l.parts) {
		l.parts = append(l.parts, new(part))
	}
	l.busy++
	return l.parts[l.busy-1]
}

func (l *lane) requestWith(peer int) *wire.Request {
	p := l.take()
	p.peer = peer
	return &p.request
}

// reap drops a lane's parts that have ended.
func (t *Team) reap(j *Job, l *lane) {
	for i := l.busy - 1; i >= 0; i-- {
		p := l.parts[i]
		var ended bool
		var err error
		if p.gpu != nil {
			p.gpu.Poll()
		}
		if p.work == nil {
			ended, err = p.request.Done()
		} else if ended = p.work.Ended(); ended {
			err = p.work.Err()
		}
		if !ended {
			continue
		}
		if err != nil && t.failure == nil {
			t.blame(j, err)
		}
		if l.busy--; p.copies {
			t.copies--
		}
		p.work, p.gpu, p.copies, l.parts[i], l.parts[l.busy] = nil, nil, false, l.parts[l.busy], p
	}
}

// at returns a span's address, for the processor or for the GPU.
func (j *Job) at(l *lane, s hier.Span, forGPU bool) unsafe.Pointer {
	switch {
	case s.Bytes == 0:
		return nil
	case s.Space != hier.Scratch && j.ferried:
		return unsafe.Add(j.scratch.memory, j.berth(s.Space)+s.Offset)
	case s.Space == hier.Input:
		return unsafe.Add(j.task.Input, s.Offset)
	case s.Space == hier.Output:
		return unsafe.Add(j.task.Output, s.Offset)
	case forGPU:
		return unsafe.Add(j.scratch.memory, j.rooms[l.index]+s.Offset+uint64(j.scratch.shift))
	default:
		return unsafe.Add(j.scratch.memory, j.rooms[l.index]+s.Offset)
	}
}

func (j *Job) bytes(l *lane, s hier.Span) []byte {
	return unsafe.Slice((*byte)(j.at(l, s, false)), s.Bytes)
}

func (t *Team) start(j *Job, l *lane, s *hier.Step) error {
	tag := wire.Tag{Group: t.Table.ID, Op: j.tag, Part: uint64(l.number+1)<<hier.PartBits | uint64(s.Part)}
	far := t.Atlas.Host(s.Peer) != t.Atlas.Host(t.Rank)
	switch onGPU := j.partsOnGPU() && l.number != hier.Prelude; {
	case s.Action == hier.Send && far:
		t.Peers[s.Peer].Send(l.requestWith(s.Peer), tag, j.bytes(l, s.From))
	case s.Action == hier.Recv && far:
		t.Peers[s.Peer].Recv(l.requestWith(s.Peer), tag, j.bytes(l, s.To))
	case s.Action == hier.Copy && j.at(l, s.From, onGPU) == j.at(l, s.To, onGPU):
	case s.Action == hier.Copy && !onGPU:
		reduce.Copy(j.at(l, s.To, false), j.at(l, s.From, false), int(s.To.Bytes))
	case s.Action == hier.Fold:
		t.fold(j, l, s.To)
	case s.Action == hier.Declare:
		*(*uint64)(j.at(l, s.To, false)) = j.plan.Extents[s.Peer].Bytes
	case s.Action == hier.Expect:
		return t.expect(j, s.Peer, *(*uint64)(j.at(l, s.From, false)))
	default:
		return t.submitPart(j, l, s, tag, onGPU)
	}
	return nil
}

func (t *Team) expect(j *Job, peer int, sent uint64) error {
	room, size := j.plan.Extents[t.Atlas.Size()+peer].Bytes, uint64(j.task.Type.Size())
	if sent == room {
		return nil
	}
	return fault.New(fault.Mismatch, "ranks disagree on %s (%s): %s sends %d elements to %s, which expects %d",
		j.task.Name(t.Rank), j.task.Signature, t.Table.Call(peer), sent/size, t.Table.Call(t.Rank), room/size)
}

// submitPart hands a step to this host's executors.
func (t *Team) submitPart(j *Job, l *lane, s *hier.Step, tag wire.Tag, onGPU bool) error {
	op := task.Task{
		Type: elem.Uint8, Count: max(s.From.Bytes, s.To.Bytes), Memory: call.Host,
		Part: [2]uint64{tag.Op, tag.Part}, Stream: call.NoStream, Priority: j.task.Priority,
		Input: j.at(l, s.From, onGPU), Output: j.at(l, s.To, onGPU),
	}
	op.Kind = [...]plan.Kind{
		hier.Send: plan.Send, hier.Recv: plan.Recv, hier.Copy: plan.AllGather,
		hier.Reduce: plan.ReduceTo, hier.Broadcast: plan.Broadcast, hier.Barrier: plan.Barrier,
	}[s.Action]
	seat, seats := t.Table.Rank, t.Table.Size
	if op.Peer = t.Atlas.Seat(s.Peer); s.Action == hier.Copy {
		seat, seats = 0, 1
	}
	if s.Action == hier.Reduce {
		op.Type, op.Count, op.Scale = j.task.Type, op.Count/uint64(j.task.Type.Size()), j.task.Scale
		if op.Reduction = j.task.Reduction; j.averagesIntegers() {
			op.Reduction = elem.Sum
		}
	}
	if err := op.Check(seat, seats); err != nil {
		return err
	}
	if !onGPU {
		if err := op.Prepare(t.Library, t.Host.Layout()); err != nil {
			return err
		}
		job, err := t.Host.Submit(&op)
		if err == nil {
			p := l.take()
			p.work, p.shared = &job.Work, shared{job.Slot(), op.Route}
		}
		return err
	}

	op.Memory = call.Device
	for side, span := range [...]hier.Span{s.From, s.To} {
		if span.Space != hier.Scratch {
			op.Allocations[side] = j.task.Allocations[span.Space]
		}
	}
	if layout := t.GPU.Layout(); s.Action == hier.Copy {
		op.Route, op.Plan = layout.Alone(), t.Library.PlanCopy(&layout.Machine, op.Count)
	} else if err := op.Prepare(t.Library, layout); err != nil {
		return err
	}
	work, err := t.GPU.Submit(&op)
	if err == nil {
		p := l.take()
		p.work, p.gpu, p.shared = &work.Work, work, shared{op.Slot, op.Route}
		if p.copies = s.Action == hier.Copy; p.copies {
			t.copies++
		}
	}
	return err
}

func (j *Job) averagesIntegers() bool {
	kind, reduction, _ := elem.Lower(j.task.Type, j.task.Reduction)
	return reduction == elem.Avg && !kind.IsFloat()
}

// fold combines the hosts' results. Those of an average of floats are averages, since a sum could overflow.
func (t *Team) fold(j *Job, l *lane, to hier.Span) {
	kind, reduction, _ := elem.Lower(j.task.Type, j.task.Reduction)
	var weights []float64
	switch {
	case reduction == elem.PremulSum || j.averagesIntegers():
		reduction = elem.Sum
	case reduction == elem.Avg && !t.Atlas.Even():
		reduction = elem.PremulSum
		for _, ranks := range t.Atlas.Hosts {
			weights = append(weights, float64(len(ranks))/float64(t.Atlas.Size()))
		}
	}
	addresses := append(make([]unsafe.Pointer, 0, 16), j.at(l, to, false))
	for _, source := range l.Sources {
		addresses = append(addresses, j.at(l, source, false))
	}
	reduce.Fold(kind, reduction, addresses[:1], addresses[1:], int(to.Bytes), weights)
	if j.averagesIntegers() {
		reduce.Divide(kind, addresses[0], int(to.Bytes), t.Atlas.Size())
	}
}
