package comm

import (
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dfccl/gocore/call"
	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
	"dfccl/gocore/task"
)

// slow is long enough for a cycle to be found, if the monitors see one.
const slow = 1200 * time.Millisecond

// apart makes each rank a process of its own.
func apart(c *Config) { c.Process = new(Process) }

func singleThreaded(c *Config) { c.SingleThreaded = true }

// beside puts rank 0 in the process of another communicator, and the other ranks apart.
func beside(other *Comm) func(*Config) {
	return func(c *Config) {
		if apart(c); c.Rank == 0 {
			c.Process, c.Census, c.SingleThreaded = other.process, other.census, other.singleThreaded
		}
	}
}

// headcount is the threads of each rank, for its census.
type headcount struct {
	mu      sync.Mutex
	threads map[int][]int
}

func (r *headcount) census(c *Config) {
	rank := c.Rank
	c.Census = func() Census {
		r.mu.Lock()
		defer r.mu.Unlock()
		return Census{Threads: slices.Clone(r.threads[rank])}
	}
}

// enrol makes the calling goroutine one of a rank's threads.
func (r *headcount) enrol(rank int) {
	runtime.LockOSThread()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.threads == nil {
		r.threads = map[int][]int{}
	}
	r.threads[rank] = append(r.threads[rank], unix.Gettid())
}

func meet(c *Comm, key string) error { return run(c, sum(key, filled(1, 1))) }

func TestCertainCycleIsNamedOnEveryRank(t *testing.T) {
	for _, name := range []string{"single-threaded", "census"} {
		t.Run(name, func(t *testing.T) {
			var threads headcount
			tell := singleThreaded
			if name == "census" {
				tell = threads.census
			}
			comms := open(t, 2, apart, tell)
			together(t, 2, func(rank int) {
				threads.enrol(rank)
				fails(t, meet(comms[rank], []string{"a", "b"}[rank]), fault.Deadlock,
					`rank 0 waits in the collective with key "a"`, `rank 1 waits in the collective with key "b"`)
			})
		})
	}
}

func TestRingOfReceivesIsACycle(t *testing.T) {
	for name, source := range map[string]func(int) int{
		"from the next rank": func(rank int) int { return (rank + 1) % 3 },
		"from any source":    func(int) int { return call.AnySource },
	} {
		t.Run(name, func(t *testing.T) {
			comms := open(t, 3, apart, singleThreaded)
			together(t, 3, func(rank int) {
				fails(t, run(comms[rank], transfer(plan.Recv, source(rank), 0, filled(1, 0))), fault.Deadlock)
			})
		})
	}
}

func TestSlowSenderIsNoCycle(t *testing.T) {
	comms := open(t, 3, apart, singleThreaded)
	together(t, 3, func(rank int) {
		switch rank {
		case 0:
			succeeds(t, run(comms[0], transfer(plan.Recv, call.AnySource, 0, filled(1, 0))))
		case 2:
			time.Sleep(slow)
			succeeds(t, run(comms[2], transfer(plan.Send, 0, 0, filled(1, 0))))
		}
		succeeds(t, meet(comms[rank], ""))
	})
}

func TestFreeThreadMayEndACycle(t *testing.T) {
	var threads headcount
	comms := open(t, 2, apart, threads.census)
	together(t, 3, func(thread int) {
		threads.enrol(thread % 2)
		if thread == 2 {
			time.Sleep(slow)
		}
		succeeds(t, meet(comms[thread%2], []string{"a", "b", "b"}[thread]))
		if thread == 1 {
			succeeds(t, meet(comms[1], "a"))
		}
	})
}

func TestThreadThatACallbackStartsIsCounted(t *testing.T) {
	var threads headcount
	comms := open(t, 2, apart, threads.census)
	side, late := open(t, 2, beside(comms[0])), make(chan error, 1)
	together(t, 3, func(role int) {
		switch role {
		case 0:
			threads.enrol(0)
			start(t, side[0], sum("", filled(1, 1))).Notify(func(error) {
				started := make(chan struct{})
				go func() {
					threads.enrol(0)
					close(started)
					time.Sleep(slow)
					late <- meet(comms[0], "b")
				}()
				<-started
			})
			succeeds(t, meet(comms[0], "a"))
		case 1:
			threads.enrol(1)
			succeeds(t, meet(comms[1], "b"))
			succeeds(t, meet(comms[1], "a"))
		case 2:
			time.Sleep(slow)
			succeeds(t, meet(side[1], ""))
			succeeds(t, <-late)
		}
	})
}

// A look at one communicator misses what the thread does there before it blocks in the next.
func TestOneLookMakesNothingCertain(t *testing.T) {
	c := open(t, 1, apart, singleThreaded)[0]
	p, v := c.process, &view{calm: true, threads: []*standing{{comm: c, thread: 1}}}
	p.mu.Lock()
	defer p.mu.Unlock()
	if first, second := p.certainNeeds(v), p.certainNeeds(v); len(first) != 0 || len(second) != 1 {
		t.Errorf("two looks gave %d and %d certain needs, want 0 and 1", len(first), len(second))
	}
}

// A kernel reports its operation done before the host hears of it and starts the callbacks.
func TestCallbackThatIsDueSpoilsTheCalm(t *testing.T) {
	c := open(t, 2, apart)[0]
	start(t, c, sum("", filled(1, 1))).Notify(func(error) {})
	c.host.Each(func(op *task.Task) { c.table.Retire(op.Slot, 0) })
	c.process.mu.Lock()
	defer c.process.mu.Unlock()
	eventually(t, "earlier tests' callbacks return", func() bool { _, idle := call.Callbacks(); return idle })
	if c.process.survey(time.Now()).calm {
		t.Error("no callback is expected")
	}
	_ = c.table.Fail(ErrClosed) // Or Close would wait for the operation.
}

func TestFailedOperationNeedsNobody(t *testing.T) {
	c := open(t, 2, apart)[0]
	start(t, c, sum("", filled(1, 1)))
	c.process.mu.Lock()
	defer c.process.mu.Unlock()
	v := c.process.survey(time.Now())
	_ = c.table.Fail(ErrClosed)
	if needs := c.process.peerNeeds(v); len(needs) > 0 {
		t.Errorf("it needs %v", needs)
	}
}

// On a GPU, a receive from any source stays unbound for as long as its stream is busy.
func TestUnboundReceiveNeedsNoThread(t *testing.T) {
	comms := open(t, 2, apart, singleThreaded)
	comms[1].wildcards.binding.Lock()
	time.AfterFunc(slow, comms[1].wildcards.binding.Unlock)
	buffer := filled(stagedCount, 0)
	receive := start(t, comms[1], transfer(plan.Recv, call.AnySource, 7, buffer))
	together(t, 2, func(rank int) {
		if rank == 0 {
			succeeds(t, run(comms[0], transfer(plan.Send, 1, 7, filled(stagedCount, 3))))
		}
		succeeds(t, meet(comms[rank], ""))
	})
	succeeds(t, wait(receive))
	holds(t, buffer, 3)
}

func TestUnboundReceiveHidesNoCycleOfAnotherTag(t *testing.T) {
	comms := open(t, 2, apart, singleThreaded)
	together(t, 2, func(rank int) {
		start(t, comms[rank], transfer(plan.Recv, call.AnySource, 7, filled(stagedCount, 0)))
	})
	together(t, 2, func(rank int) {
		fails(t, run(comms[rank], transfer(plan.Send, 1-rank, 8, filled(stagedCount, 3))), fault.Deadlock)
	})
}

// On a GPU a small send waits for its stream, and only then takes a credit. Here the group's order stands for the stream.
func TestSendThatWillBeBufferedIsNoWait(t *testing.T) {
	comms := open(t, 3, apart, singleThreaded, func(c *Config) { c.InOrder = true })
	together(t, 3, func(rank int) {
		c := comms[rank]
		if rank == 2 {
			time.Sleep(slow)
		}
		start(t, c, sum("", filled(1, 1)))
		if rank == 0 {
			send := task.Task{Call: transfer(plan.Send, 1, 0, filled(1, 1))}
			succeeds(t, c.prepare(&send, false))
			send.InOrder = true
			succeeds(t, c.run(&send))
		}
		succeeds(t, meet(c, "after"))
		if rank == 1 {
			succeeds(t, run(c, transfer(plan.Recv, 0, 0, filled(1, 0))))
		}
	})
}

func TestSendsPastTheCreditsAreACycle(t *testing.T) {
	comms := open(t, 2, apart, singleThreaded)
	together(t, 2, func(rank int) {
		var err error
		for err == nil {
			err = run(comms[rank], transfer(plan.Send, 1-rank, 0, filled(1, 1)))
		}
		fails(t, err, fault.Deadlock)
	})
}

// The first timeout undoes a cycle, so the second has none to show.
func TestTimeoutPassesOnTheMissingRanksFailure(t *testing.T) {
	first := open(t, 2, apart)
	second := open(t, 2, beside(first[0]))
	_ = first[1].table.Fail(fault.New(fault.Timeout, "the first cause"))
	first[0].process.settleFailures()
	second[1].process.mu.Lock()
	second[1].table.Timeout = time.Millisecond
	second[1].process.mu.Unlock()
	fails(t, meet(second[1], ""), fault.Timeout, "not submitted by rank 0", earlier+"the first cause")
}
