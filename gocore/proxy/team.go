package proxy

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"dfccl/gocore/call"
	"dfccl/gocore/gpu"
	"dfccl/gocore/hier"
	"dfccl/gocore/host"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
	"dfccl/gocore/shm"
	"dfccl/gocore/task"
	"dfccl/gocore/timeline"
	"dfccl/gocore/wire"
)

// Options are what a team works with. The caller keeps the table mapped until Close has returned.
type Options struct {
	Atlas *hier.Atlas
	Rank  int
	Node  *wire.Node
	Peers []*wire.Peer // By rank. This rank's is nil.

	// These are of the ranks on this host. The team steps Host itself. GPU may be nil.
	Table   *match.Table
	Library *plan.Library
	Host    *host.Team
	GPU     *gpu.Team

	Scratch, Pinned *Pool
}

// Team is one rank's proxy for one communicator.
type Team struct {
	Options
	spread  atomic.Bool
	waiters atomic.Int32
	roused  atomic.Int32 // Counts what a sleeper must not miss.

	// driving covers the running of jobs. It can be held for long, so the monitor never takes it.
	driving  sync.Mutex
	active   []*Job
	spare    []*lane
	failure  error
	lookedAt time.Time
	copies   int // Parts under way that copy on the GPU.

	mu       sync.Mutex
	jobs     map[*Job]struct{}
	arrivals []*Job            // They have yet to be made active.
	lines    map[uint64][]*Job // Only the first of each is active.
	chains   map[chain]*block
	numbers  [2]uint64         // Of the next collectives without a key.
	captures map[uint64]uint64 // How often each key has been captured.
	enrolled uint64
	sweptAt  time.Time // When the driver's last complete look at the jobs began.
	finished uint64    // waits.Ledger.Finished.
	transfers
	stopped error
	driven  bool // The goroutine runs.
	driver  sync.WaitGroup
}

// NewTeam starts a proxy.
func NewTeam(options Options) *Team {
	t := &Team{
		Options: options, jobs: map[*Job]struct{}{}, lines: map[uint64][]*Job{}, chains: map[chain]*block{},
		captures: map[uint64]uint64{}, sent: map[int]uint64{}, inflows: map[int]*inflow{},
	}
	t.Node.Listen(t.channel(t.Rank), t.hear)
	return t
}

// Run submits an operation on host memory and waits for it. If that is interrupted, the
// caller must Stop the team to get the buffers back.
func (t *Team) Run(op *task.Task, interrupt call.Interrupt) error {
	t.waiters.Add(1)
	defer t.stopWaiting()
	j, err := t.Submit(op)
	if err != nil {
		return err
	}
	op.Entry.Blocks(timeline.ThreadWaits)
	return t.await(j, interrupt)
}

// Submit starts an operation on host memory, which has been prepared.
func (t *Team) Submit(op *task.Task) (*Job, error) { return op.Errand.(*Job), op.Join(t.Table) }

// Wait works until j has ended, and returns its outcome.
func (t *Team) Wait(j *Job, interrupt call.Interrupt) error {
	t.waiters.Add(1)
	defer t.stopWaiting()
	j.task.Entry.Mark(timeline.ThreadWaits)
	return t.await(j, interrupt)
}

func (t *Team) await(j *Job, interrupt call.Interrupt) (err error) {
	const awake = 200 * time.Microsecond
	var asked time.Time
	thread, began := 0, time.Now()
	if ask := interrupt; ask != nil {
		// The answer may wait for a thread that waits for the GPU, so the goroutine works meanwhile.
		interrupt = func() bool {
			t.stopWaiting()
			defer t.waiters.Add(1)
			return ask()
		}
	}
	t.work(func(now time.Time) bool {
		if thread == 0 && now.Sub(began) > awake {
			thread = unix.Gettid()
			j.blocked.Store(int64(thread))
		}
		if !j.Ended() {
			err = interrupt.Poll(&asked, now)
		}
		return j.Ended() || err != nil
	})
	if j.blocked.Store(0); err != nil {
		return err
	}
	return j.Err()
}

func (t *Team) stopWaiting() {
	t.waiters.Add(-1)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rouse()
}

// rouse sees to it that somebody works. The caller holds mu.
func (t *Team) rouse() {
	if len(t.jobs) == 0 {
		return
	}
	t.roused.Add(1)
	if t.driven || t.waiters.Load() > 0 {
		return
	}
	t.driven = true
	t.driver.Go(func() {
		t.work(func(time.Time) bool {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.driven = len(t.jobs) > 0 && t.waiters.Load() == 0
			return !t.driven
		})
	})
}

// workers counts the goroutines in work, of which each communicator may have one. They make way for
// other goroutines only if no processor is left for those, since that hands a thread's work to another.
var (
	workers    atomic.Int64
	processors = int64(runtime.GOMAXPROCS(0))
)

// work yields its core while nothing moves, and then sleeps. Only the wire can wake it, so it
// sleeps for a small share of the time that it has been idle.
func (t *Team) work(over func(now time.Time) bool) {
	const share, shortest, longest = 16, 20 * time.Microsecond, 500 * time.Microsecond
	var roused int32
	workers.Add(1)
	defer workers.Add(-1)
	for now, movedAt := time.Now(), time.Now(); !over(now); now = time.Now() {
		mark := t.Node.Mark()
		if moved := t.drive(now); moved || roused != t.roused.Load() {
			movedAt, roused = time.Now(), t.roused.Load()
		} else if pause := now.Sub(movedAt) / share; pause < shortest {
			if pause > 2*time.Microsecond && workers.Load() >= processors {
				runtime.Gosched()
			}
			shm.Yield()
		} else {
			t.Node.SleepSince(mark, min(pause, longest))
		}
	}
}

// Each calls visit on the pending tasks on host memory.
func (t *Team) Each(visit func(*task.Task)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for j := range t.jobs {
		if j.onGPU() {
			continue
		}
		if j.task.Blocked = int(j.blocked.Load()); j.task.Blocked == 0 && j.HasCallbacks() {
			j.task.Blocked = task.Unseen
		}
		visit(&j.task)
	}
}

// Stop ends the pending and later operations with err. The executors must have been stopped. The
// buffers in host memory are free on return, unless a network plugin will not let go of them.
func (t *Team) Stop(err error) {
	t.mu.Lock()
	if t.stopped == nil {
		t.stopped = err
	}
	t.mu.Unlock()
	deadline := time.Now().Add(gpu.Patience)
	t.work(func(now time.Time) bool {
		pending := false
		t.Each(func(*task.Task) { pending = true })
		return !pending || now.After(deadline)
	})
}

// Close ends a stopped team's use of the wire, and reports when it has let go of the table.
// That waits for the GPU's parts to end.
func (t *Team) Close(done func()) {
	t.mu.Lock()
	t.dropChains()
	t.closed = true
	cause := t.stopped
	t.mu.Unlock()
	t.Node.Forget(t.Table.ID, cause)
	t.Node.Forget(t.channel(t.Rank), cause)
	go func() {
		// With no job left, no waiter can start another driver.
		t.work(func(time.Time) bool {
			t.mu.Lock()
			defer t.mu.Unlock()
			return len(t.jobs) == 0
		})
		t.driver.Wait()
		done()
	}()
}
