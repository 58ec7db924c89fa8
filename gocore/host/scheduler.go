package host

import (
	"slices"
	"sort"
)

// The scheduler stays with the job that last moved for this many polls before it
// sweeps the queue. A poll that moves data counts as several, so that an urgent
// job is noticed soon.
const (
	stickyPolls = 256
	movingPoll  = 32
)

// advance runs at most one iteration of a job, and reports whether it moved.
func (t *Team) advance(j *Job) bool {
	moved := false
	if j.pass == nil {
		if moved = t.agree(j); !moved {
			return false
		}
	}
	step := j.step
	if !t.runSteps(j, j.pass, j.pass.Program.Length) {
		return moved || j.step != step
	}
	j.step = 0
	if j.iteration++; j.iteration == j.pass.Rounds+uint32(j.pass.Program.Tail) {
		t.release(j)
		t.end(j, nil)
	}
	return true
}

// enqueue keeps the queue in order of priority, and then of age.
func (t *Team) enqueue(j *Job) {
	at := sort.Search(len(t.queue), func(i int) bool { return t.queue[i].task.Priority < j.task.Priority })
	t.queue = slices.Insert(t.queue, at, j)
}

// end hands a job back to its owner, who may reuse it at once.
func (t *Team) end(j *Job, err error) {
	at := slices.Index(t.queue, j)
	t.queue = slices.Delete(t.queue, at, at+1)
	if t.sticky == j {
		t.sticky = nil
	}
	j.End(err)
	t.bell.Ring()
}

// poll does a bounded amount of work and never blocks. It prefers mine, which may
// be nil. If thorough, returning false means that no job can move until a peer acts.
func (t *Team) poll(mine *Job, thorough bool) (moved bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.table.Failure(); err != nil {
		t.stop(err)
		return false
	}
	t.refused = [2]*Job{}
	if t.sticky == nil && mine != nil && !mine.Ended() {
		t.sticky, t.patience = mine, stickyPolls
		if len(t.queue) > 1 && mine.pass == nil {
			t.sticky = nil // It must not take a turn that a more urgent job is due.
		}
	}
	if t.sticky != nil && t.patience > 0 && !thorough {
		t.patience--
		if moved = t.advance(t.sticky); moved {
			t.patience -= movingPoll
		}
		return moved
	}
	return t.sweep()
}

// sweep tries the jobs in order, up to the first that moves without ending.
func (t *Team) sweep() (moved bool) {
	for i := 0; i < len(t.queue); i++ {
		j, length := t.queue[i], len(t.queue)
		if !t.advance(j) {
			continue
		}
		moved = true
		if len(t.queue) == length {
			t.stickTo(j)
			return true
		}
		i--
	}
	// A refused job's turn is about to come.
	for _, j := range t.refused {
		if j != nil && t.sticky == nil {
			t.stickTo(j)
		}
	}
	return moved
}

func (t *Team) stickTo(j *Job) {
	if t.sticky != nil && t.sticky != j {
		t.preemptions.Add(1)
	}
	t.sticky, t.patience = j, stickyPolls
}

func (t *Team) stop(err error) {
	if t.stopped != nil {
		return
	}
	t.stopped, t.sticky = err, nil
	for _, j := range t.queue {
		j.End(err)
	}
	t.queue = nil
	t.bell.Ring()
	close(t.wake)
}
