package host

import (
	"cmp"
	"maps"
	"slices"

	"dfccl/gocore/plan"
	"dfccl/gocore/timeline"
)

// queues holds each pending job in one place. A poll looks at no parked job and at
// only the head of a line, so its cost does not grow with what is in flight.
type queues struct {
	listening []*Job          // Their rows may hold something new.
	parked    map[uint32]*Job // By parking place. News of the slot brings one back.
	lines     [2][]*Job       // At their leader, by Route.Paired: matched, and due a turn.
	running   []*Job          // They have a pass.
	inOrder   bool            // An in-order job has begun and not ended.
	held      []*Job          // In-order jobs that have not begun, oldest first.
	pending   int
	submitted uint64
}

// parkingPlace keeps apart the two ends of a transfer from a rank to itself.
func parkingPlace(slot uint32, receives bool) uint32 {
	if receives {
		return 2*slot + 1
	}
	return 2 * slot
}

func byAge(a, b *Job) int { return cmp.Compare(a.number, b.number) }

// insert keeps jobs in order of priority, and then of age.
func insert(jobs []*Job, j *Job) []*Job {
	at, _ := slices.BinarySearchFunc(jobs, j, func(a, b *Job) int {
		return cmp.Or(cmp.Compare(b.task.Priority, a.task.Priority), byAge(a, b))
	})
	return slices.Insert(jobs, at, j)
}

func (q *queues) add(j *Job) {
	j.number = q.submitted
	q.submitted++
	q.pending++
}

func (q *queues) unpark(slot uint32) {
	for _, place := range [...]uint32{parkingPlace(slot, false), parkingPlace(slot, true)} {
		if j := q.parked[place]; j != nil {
			delete(q.parked, place)
			q.listening = append(q.listening, j)
		}
	}
}

func (q *queues) oldestFirst() []*Job {
	jobs := slices.Concat(q.held, q.listening, q.lines[0], q.lines[1], q.running)
	jobs = slices.AppendSeq(jobs, maps.Values(q.parked))
	slices.SortFunc(jobs, byAge)
	return jobs
}

// poll runs each job for at most one iteration, and never blocks. If nothing moved,
// nothing can until the bell rings. mine, which may be nil, is the caller's own job.
func (t *Team) poll(mine *Job) (moved bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.table.Failure(); err != nil {
		t.stop(err)
		return false
	}
	t.listen(mine)
	for i, line := range t.lines {
		if len(line) > 0 && t.grant(line[0]) {
			t.listening = append(t.listening, line[0])
			t.lines[i] = slices.Delete(line, 0, 1)
			moved = true
		}
	}
	moved = t.run() || moved
	if !t.inOrder && len(t.held) > 0 {
		t.begin(t.held[0])
		t.held[0], t.held = nil, t.held[1:]
		return true
	}
	return moved
}

// begin offers a pending job.
func (t *Team) begin(j *Job) {
	if t.offer(j) {
		t.finish(j)
		return
	}
	t.enqueue(j)
}

// enqueue takes in a job that has been offered and has not finished.
func (t *Team) enqueue(j *Job) {
	t.inOrder = t.inOrder || j.task.InOrder
	if j.pass == nil {
		t.listening = append(t.listening, j)
	} else {
		t.running = insert(t.running, j)
	}
}

func (t *Team) finish(j *Job) {
	t.release(j)
	t.pending--
	t.inOrder = t.inOrder && !j.task.InOrder
	j.end(nil)
}

// listen takes each job's handshake as far as it goes, and parks those that stall.
// The caller's own stays, because its row shows a change sooner than the news does.
func (t *Team) listen(mine *Job) {
	if len(t.parked) > 0 {
		t.news.Collect(t.unpark)
	}
	t.listening = slices.DeleteFunc(t.listening, func(j *Job) bool {
		route, matched := j.task.Route, t.hear(j)
		switch {
		case matched && t.choosePass(j):
			j.task.Entry.Mark(timeline.Resumed)
			t.running = insert(t.running, j)
		case matched && route.Seat == route.Leader:
			t.lines[route.Paired] = insert(t.lines[route.Paired], j)
		case j == mine:
			return false
		default:
			t.parked[parkingPlace(j.task.Slot.Index, j.task.Kind == plan.Recv)] = j
			t.setAside(j)
		}
		return true
	})
}

// setAside counts a job once, however many headers bring it back.
func (t *Team) setAside(j *Job) {
	if !j.preempted {
		j.preempted = true
		j.task.Entry.Mark(timeline.Preempted)
		t.preemptions.Add(1)
	}
}

// run gives the processor to the highest priority that can use it. Its jobs take
// turns, so a short one does not wait for the end of a long one.
func (t *Team) run() (moved bool) {
	var priority int8
	t.running = slices.DeleteFunc(t.running, func(j *Job) bool {
		if moved && j.task.Priority < priority {
			return false
		}
		advanced, finished := t.advance(j)
		if advanced {
			moved, priority = true, j.task.Priority
		}
		if !finished {
			return false
		}
		t.finish(j)
		t.bell.Ring() // Its owner may be another thread, and asleep.
		return true
	})
	return moved
}

// advance runs a job that has a pass for at most one iteration. One that has read a withdrawn
// input stays at its last step, until the monitor fails it for want of that input's rank.
func (t *Team) advance(j *Job) (moved, finished bool) {
	step := j.step
	if !t.runSteps(j, j.pass, j.pass.Program.Length) {
		return j.step != step, false
	}
	if j.iteration+1 < j.pass.Rounds+uint32(j.pass.Program.Tail) {
		j.step, j.iteration = 0, j.iteration+1
		return true, false
	}
	finished = !j.direct() || t.offersStand(j)
	return finished || j.step != step, finished
}

func (t *Team) stop(err error) {
	if t.stopped != nil {
		return
	}
	t.stopped = err
	for _, j := range t.oldestFirst() {
		t.withdraw(j)
		j.end(err)
	}
	t.queues = queues{}
	t.bell.Ring()
	close(t.wake)
}
