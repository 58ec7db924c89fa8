package comm

import (
	"cmp"
	"errors"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"dfccl/gocore/fault"
)

const (
	monitorPeriod = 100 * time.Millisecond
	// What a process says travels one hop per look, so they are quicker while a stall is young.
	quickPeriod = 20 * time.Millisecond
	youngStall  = 3 * time.Second
)

var logger = log.New(stderr{}, "dfccl: ", 0)

// stderr stands in for os.Stderr, which ends the process if it is a pipe that nobody reads.
type stderr struct{}

func (stderr) Write(text []byte) (written int, err error) {
	for written < len(text) && (err == nil || errors.Is(err, unix.EINTR)) {
		var count int
		count, err = unix.Write(unix.Stderr, text[written:])
		written += max(count, 0)
	}
	return written, err
}

// monitor fails what cannot finish, and says what is slow to. It ends with the last communicator.
func (p *Process) monitor() {
	for pause := monitorPeriod; ; {
		time.Sleep(pause)
		p.mu.Lock()
		now := time.Now()
		p.board.Beat(now)
		// Departures first: a rank reports its last operation done before it goes.
		p.findDeaths()
		v := p.refresh(now)
		p.diagnose(v)
		news := p.warn(v)
		p.noticeFailures()
		open := len(p.comms) > 0
		p.monitoring, pause = open, monitorPeriod
		if slices.ContainsFunc(v.ops, func(op *standing) bool {
			age := now.Sub(op.since)
			return op.waitedFor() && age > monitorPeriod && age < youngStall
		}) {
			pause = quickPeriod
		}
		// With thousands pending, leave the executors' locks to the program most of the time.
		pause = max(pause, min(8*time.Since(now), 4*monitorPeriod))
		p.mu.Unlock()

		for _, line := range news {
			logger.Print(line)
		}
		if !open {
			return
		}
	}
}

// earlier joins a rank's departure to the failure that came before it.
const earlier = "\nBefore that, it had failed: "

// failCycle fails the communicators that a failure names, and returns them. The ranks of a cycle hear
// of it from each other, as it is gone before all have seen it.
func (p *Process) failCycle(cycle fault.Error) (failed []*Comm) {
	cycle.Relayed = false // The other groups' hosts may have yet to be told.
	for _, c := range p.comms {
		if slices.Contains(cycle.Groups, c.table.ID) {
			_, failed = c.table.Fail(&cycle), append(failed, c)
		}
	}
	return failed
}

// noticeFailures deals once with each failed communicator.
func (p *Process) noticeFailures() {
	var traced *Comm
	for again := true; again; {
		again = false
		for _, c := range p.comms {
			failure, failed := errors.AsType[*fault.Error](c.table.Failure())
			if c.noticed || !failed {
				continue
			}
			if c.noticed, p.changed = true, true; c.proxy != nil {
				c.proxy.Spread()
			}
			again = len(p.failCycle(*failure)) > 0 || again
			if failure.Code == fault.Closed || failure.Code == fault.Interrupted {
				continue
			}
			_, root, followed := strings.Cut(failure.Text, earlier)
			if p.failure = cmp.Or(p.failure, root, failure.Text); !followed && c.table.FailedHere() {
				traced = c
			}
		}
		if p.changed && p.failure != "" {
			p.refresh(time.Now())
		}
	}
	if traced != nil {
		p.traceFailure(traced.settings.Trace)
	}
}

// prelude returns what to add to the news that this process is giving a communicator up.
func (p *Process) prelude() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.noticeFailures(); p.failure == "" {
		return ""
	}
	return earlier + p.failure
}

// settleFailures is noticeFailures for a rank that is about to go.
func (p *Process) settleFailures() {
	p.mu.Lock()
	p.noticeFailures()
	traces := p.traces
	p.mu.Unlock()
	p.flush()
	for _, written := range traces {
		<-written
	}
}

// announceHold is for a program that never asks, and would only seem to hang.
func (c *Comm) announceHold(cause error) {
	logger.Printf("rank %d: %v\ndfccl: a stream waits for a result that will not come, and is held until the program aborts "+
		"the communicator; with DFCCL_ON_ERROR=exit the process ends instead", c.globalRank, cause)
}

// fatality ends the process, so that no stream goes on without its result.
func (c *Comm) fatality(cause error) {
	go func() {
		logger.Printf("rank %d: %v\ndfccl: ending the process, since a stream waits for a result that will not come; "+
			"with DFCCL_ON_ERROR=raise the next call fails instead", c.globalRank, cause)
		c.process.settleFailures()
		os.Exit(1)
	}()
	time.Sleep(tracePatience) // In case the standard error is stuck.
	os.Exit(1)
}
