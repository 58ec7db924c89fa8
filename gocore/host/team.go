package host

import (
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"dfccl/gocore/arena"
	"dfccl/gocore/call"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
	"dfccl/gocore/shm"
	"dfccl/gocore/task"
	"dfccl/gocore/timeline"
)

// NewLayout returns the arena for host memory. One step's chunks fit in a core's L2 cache.
func NewLayout(rank, size int) *arena.Layout {
	return arena.New(plan.Machine{
		Collective:  plan.Room{Inbox: 16 << 10, Stage: 1 << 20},
		Pair:        plan.Room{Inbox: 4 << 10, Stage: 256 << 10},
		Lanes:       1,
		Sweep:       256 << 10,
		DirectChunk: min(256<<10, 512<<10/uint64(max(1, size-1))),
		Costs:       plan.Costs{Hop: 1000, Lane: 1.0 / 8, EagerLane: 1.0 / 8},
		Direct:      true,

		Caches: true,
	}, rank, size)
}

// Team is one rank's host executor for one communicator. The caller keeps the
// table and the arenas mapped during each call, and until Stop and Join have returned.
type Team struct {
	table  *match.Table
	layout *arena.Layout
	arenas unsafe.Pointer
	bell   *shm.Bell
	news   *match.News

	waiters     atomic.Int32
	preemptions atomic.Uint64
	direct      atomic.Uint64
	fences      atomic.Uint32
	progress    sync.WaitGroup
	joining     sync.Mutex // Keeps in-order jobs in the order of their numbers.

	mu       sync.Mutex
	wake     chan struct{} // For the progress goroutine. Closed by stop.
	stopped  error
	counters []uint64
	heaps    []peerHeap // By rank.
	queues

	addresses [plan.MaxStepOperands]unsafe.Pointer
	scales    [plan.MaxSeats]float64
}

// NewTeam starts an executor on the ranks' arenas, which lie end to end.
func NewTeam(table *match.Table, layout *arena.Layout, arenas unsafe.Pointer) *Team {
	t := NewSteppedTeam(table, layout, arenas)
	t.progress.Go(func() {
		for range t.wake {
			_ = t.work(nil, nil) // Only an interrupt fails it.
		}
	})
	return t
}

// NewSteppedTeam has no progress goroutine, so its caller picks the schedule with Step.
func NewSteppedTeam(table *match.Table, layout *arena.Layout, arenas unsafe.Pointer) *Team {
	return &Team{
		table: table, layout: layout, arenas: arenas,
		bell: &table.Member(table.Rank).Bell, news: table.News(table.Rank),
		wake: make(chan struct{}, 1), counters: make([]uint64, layout.Counters/4), heaps: make([]peerHeap, table.Size),
		parked: map[uint32]*Job{},
	}
}

// Step runs the scheduler once, and reports whether anything moved. If nothing did, nothing
// can until a rank submits or another team moves.
func (t *Team) Step() bool { return t.poll(nil) }

// Layout returns the layout that tasks must be prepared with.
func (t *Team) Layout() *arena.Layout { return t.layout }

// Preemptions counts the operations that stalled and were set aside.
func (t *Team) Preemptions() uint64 { return t.preemptions.Load() }

var spareJobs = sync.Pool{New: func() any { return new(Job) }}

// Run submits an operation and waits for it. If that is interrupted, the operation
// is still pending, and the caller must Stop the team to get the buffers back.
func (t *Team) Run(op *task.Task, interrupt call.Interrupt) error {
	t.prefetch(op)
	j := spareJobs.Get().(*Job)
	j.task, j.context = *op, context{}
	finished, err := t.start(j, false)
	if err == nil && !finished {
		if err = t.Wait(j, interrupt); err == nil {
			j.Work = call.Work{}
		}
	}
	if err == nil {
		spareJobs.Put(j)
	}
	return err
}

// Submit starts an operation without waiting for it.
func (t *Team) Submit(op *task.Task) (*Job, error) {
	j := &Job{task: *op}
	_, err := t.start(j, true)
	return j, err
}

// Slot returns where a submitted job is in the table.
func (j *Job) Slot() match.Slot { return j.task.Slot }

// start makes a job pending, unless it can finish a blocking one at once. That leaves its Work untouched.
func (t *Team) start(j *Job, unattended bool) (finished bool, err error) {
	if j.task.InOrder {
		t.joining.Lock()
		defer t.joining.Unlock()
	}
	// Joining may wait for a lock that a frozen peer holds, so it is outside ours.
	if err := j.task.Join(t.table); err != nil {
		return false, err
	}
	if !unattended {
		j.task.Entry.Blocks(timeline.ThreadWaits)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopped != nil {
		j.task.Entry.End(t.stopped)
		return false, t.stopped
	}
	if !unattended && t.pending == 0 && j.task.Plan.Volume <= dashVolume {
		if t.offer(j) || t.dash(j) {
			t.release(j)
			j.task.Entry.End(nil)
			return true, nil
		}
		t.add(j)
		t.enqueue(j)
		return false, nil
	}
	t.add(j)
	if j.task.InOrder && (t.inOrder || len(t.held) > 0) {
		t.report(j, match.Held)
		t.held = append(t.held, j)
	} else {
		t.begin(j)
	}
	if unattended && !j.Ended() {
		if !t.hear(j) {
			t.setAside(j)
		}
		t.rouse()
	}
	return false, nil
}

func (t *Team) rouse() {
	if t.pending > 0 && t.waiters.Load() == 0 {
		select {
		case t.wake <- struct{}{}:
		default:
		}
	}
}

// Wait works until j has ended, and returns its outcome.
func (t *Team) Wait(j *Job, interrupt call.Interrupt) error {
	t.waiters.Add(1)
	j.task.Entry.Mark(timeline.ThreadWaits)
	err := t.work(j, interrupt)
	t.mu.Lock() // Also waits for whoever ended j to let go of it.
	defer t.mu.Unlock()
	j.task.Blocked = 0
	t.waiters.Add(-1)
	t.rouse()
	if err != nil {
		return err
	}
	return j.Err()
}

// work runs the scheduler until mine has ended or, if mine is nil, until no job is
// pending or a waiter has taken over. It spins, then yields its core, then sleeps.
func (t *Team) work(mine *Job, interrupt call.Interrupt) error {
	const spins, greedy, awake = 16, 50 * time.Microsecond, 200 * time.Microsecond
	over := func() bool {
		if mine != nil {
			return mine.Ended()
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		return t.pending == 0 || t.waiters.Load() > 0
	}
	var idleSince, asked time.Time
	for idle, moves := 0, 0; !over(); {
		if t.poll(mine) {
			idle = 0
			if moves++; moves%256 != 0 {
				continue
			}
		} else if idle++; idle < spins {
			continue
		}
		now := time.Now()
		if idle <= spins {
			idleSince = now
		}
		if err := interrupt.Poll(&asked, now); err != nil {
			return err
		}
		stalled, neighbours := now.Sub(idleSince), t.neighbours()
		if stalled < greedy && mine != nil && neighbours == 0 {
			shm.Pause()
			continue
		}
		if stalled < awake && yield(now, neighbours) {
			continue
		}
		if mine != nil {
			t.mu.Lock()
			mine.task.Blocked = unix.Gettid()
			t.mu.Unlock()
		}
		token := t.bell.Listen()
		if t.poll(mine) {
			idle = 0
		} else if !over() {
			t.bell.Sleep(token, call.InterruptPeriod)
		}
	}
	return nil
}

// Each calls visit on the pending tasks, oldest first, with the scheduler paused.
func (t *Team) Each(visit func(*task.Task)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, j := range t.oldestFirst() {
		if j.task.Blocked == 0 && j.HasCallbacks() {
			j.task.Blocked = task.Unseen
		}
		visit(&j.task)
	}
}

// Stop ends the pending and later operations with err. Peers only ever write to the arena, and
// discard what they read of a withdrawn input, so the user's buffers are free on return.
func (t *Team) Stop(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stop(err)
}

// Join waits for the progress goroutine of a stopped team.
func (t *Team) Join() { t.progress.Wait() }
