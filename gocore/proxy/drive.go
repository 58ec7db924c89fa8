package proxy

import (
	"cmp"
	"slices"
	"time"

	"dfccl/gocore/fault"
	"dfccl/gocore/hier"
	"dfccl/gocore/match"
)

// maxCopies bounds a team's copies on the GPU, which take a slot each. They need no peer, so
// they may be waited for.
const maxCopies = 64

// lane is where one of a job's lanes has got to.
type lane struct {
	hier.Wave
	index  int
	number int // Of the wave.
	step   int
	// The first `busy` parts have not ended. The rest are spare.
	parts []*part
	busy  int
}

// drive takes every job as far as it goes, and never waits for a peer.
func (t *Team) drive(now time.Time) (moved bool) {
	if !t.driving.TryLock() {
		return false
	}
	defer t.driving.Unlock()
	t.mu.Lock()
	t.active = append(t.active, t.arrivals...)
	clear(t.arrivals)
	t.arrivals, t.sweptAt = t.arrivals[:0], t.lookedAt
	failure := cmp.Or(t.stopped, t.Table.Failure())
	t.mu.Unlock()
	if t.failure == nil && failure != nil {
		t.failure = failure
		t.Node.Forget(t.Table.ID, failure)
	}

	elapsed := max(0, now.Sub(t.lookedAt))
	t.lookedAt = now
	t.active = slices.DeleteFunc(t.active, func(j *Job) bool {
		advanced, over := t.advance(j)
		j.clock(advanced, elapsed)
		moved = moved || advanced || over
		return over
	})
	// What has just been started is worth a look before the sockets are.
	return t.Host.Step() || moved || t.Node.Poll()
}

// advance reports whether a job has moved, and whether the driver has done with it.
func (t *Team) advance(j *Job) (moved, over bool) {
	if t.failure != nil || j.retired.Load() {
		return false, t.giveUp(j)
	}
	if !j.begun.Load() {
		if !t.begin(j) {
			return false, false
		}
		moved = true
	}
	for i := 0; i < len(j.lanes); i++ {
		l := j.lanes[i]
		advanced, ended := t.run(j, l)
		if moved = moved || advanced; !ended {
			continue
		}
		if moved = true; !j.task.Kind.Paired() {
			j.matched.Store(true)
		}
		j.lanes, t.spare = slices.Delete(j.lanes, i, i+1), append(t.spare, l)
		i--
		if l.number == hier.Prelude {
			t.fanOut(j)
		} else if next := l.number + j.plan.Lanes; next < j.plan.Waves {
			t.open(j, next)
			return true, false // Other jobs have a turn between two waves.
		}
	}
	return moved, len(j.lanes) == 0 && t.finish(j)
}

// begin starts a job if it is ready.
func (t *Team) begin(j *Job) bool {
	if !j.bound.Load() {
		return false
	}
	if j.onGPU() {
		if _, arrived := j.arrival(); !arrived || j.scratch.busy {
			return false
		}
	} else {
		l := t.takeLane()
		var err error
		j.scratch, err = t.Scratch.get(j.measure(&l.Wave))
		if t.spare = append(t.spare, l); err != nil {
			_ = t.Table.Fail(fault.New(fault.System, "%s has no memory for %s: %v", t.Table.Call(t.Rank), j.task.Name(t.Rank), err))
			return false
		}
	}
	j.clock(true, 0)
	j.scratch.busy = true
	j.begun.Store(true)
	if j.plan.Meets {
		t.open(j, hier.Prelude)
	} else {
		t.fanOut(j)
	}
	return true
}

func (t *Team) fanOut(j *Job) {
	for number := range min(j.plan.Lanes, j.plan.Waves) {
		t.open(j, number)
	}
}

func (t *Team) takeLane() *lane {
	if len(t.spare) == 0 {
		return new(lane)
	}
	l := t.spare[len(t.spare)-1]
	t.spare = t.spare[:len(t.spare)-1]
	return l
}

func (t *Team) open(j *Job, number int) {
	l := t.takeLane()
	l.index, l.number, l.step = max(number, 0)%j.plan.Lanes, number, 0
	j.plan.Wave(number, &l.Wave)
	j.lanes = append(j.lanes, l)
}

// run starts a lane's steps until one has to wait.
func (t *Team) run(j *Job, l *lane) (moved, ended bool) {
	for {
		if l.step == len(l.Steps) || l.Steps[l.step].Waits {
			busy := l.busy
			if t.reap(j, l); l.busy > 0 || j.lost.Load() || t.Table.Failure() != nil {
				return moved || l.busy < busy, false
			}
			if l.step == len(l.Steps) {
				return true, true
			}
		}
		if t.copies >= maxCopies && l.Steps[l.step].Action == hier.Copy && j.partsOnGPU() {
			t.reap(j, l)
			return moved, false
		}
		if err := t.start(j, l, &l.Steps[l.step]); err != nil {
			t.blame(j, err)
			return moved, false
		}
		l.step++
		moved = true
	}
}

// blame fails the communicator for a step's failure, unless that is a peer's loss. The monitor names
// that, once word of what became of the peer has had time to come.
func (t *Team) blame(j *Job, err error) {
	if !j.lost.Swap(true) {
		j.clock(true, 0)
	}
	if fault.CodeOf(err) != fault.Peer && fault.CodeOf(err) != fault.Closed {
		_ = t.Table.Fail(err)
	}
}

// finish ends a run, and reports whether that ends the job.
func (t *Team) finish(j *Job) (over bool) {
	j.scratch.busy = false
	t.mu.Lock()
	if !j.task.Kind.Paired() {
		t.finished += match.Mix(j.name)
	}
	if over = !j.task.Captured; over {
		t.dismiss(j)
	} else {
		j.begun.Store(false)
		j.matched.Store(false)
	}
	t.mu.Unlock()
	if j.onGPU() {
		j.answer()
	}
	if over {
		t.end(j, nil)
	}
	return over
}

// giveUp ends a job once its parts have. The kernels give up its stand-in.
func (t *Team) giveUp(j *Job) (over bool) {
	j.lanes = slices.DeleteFunc(j.lanes, func(l *lane) bool {
		t.reap(j, l)
		return l.busy == 0
	})
	if len(j.lanes) > 0 {
		return false
	}
	if j.begun.Load() {
		j.scratch.busy = false
	}
	t.mu.Lock()
	t.dismiss(j)
	t.mu.Unlock()
	t.end(j, t.failure)
	return true
}

func (t *Team) end(j *Job, err error) {
	if j.onGPU() {
		j.letGo()
		return
	}
	t.Scratch.put(j.scratch)
	j.task.Entry.End(err)
	j.End(err)
}
