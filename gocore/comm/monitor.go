package comm

import (
	"time"

	"golang.org/x/sys/unix"

	"dfccl/gocore/task"
)

const monitorPeriod = 100 * time.Millisecond

// monitor fails the communicator when an operation needs a rank that has gone, or
// has outlived the timeout. Close ends it.
func (c *Comm) monitor() {
	ticker := time.NewTicker(monitorPeriod)
	defer ticker.Stop()
	gone := make([]string, c.place.Size)
	for {
		select {
		case <-c.closing:
			return
		case <-ticker.C:
		}
		if c.table.Failure() != nil {
			continue
		}
		everyone.refreshIfStale()
		// Departures first: a rank reports its last operation done before it goes.
		c.findDepartures(gone)
		present := 0
		for _, fate := range gone {
			if fate == "" {
				present++
			}
		}
		c.wildcards.alone.Store(present == 1 && len(gone) > 1)
		var failure error
		now := time.Now()
		c.each(func(op *task.Task, _ bool) {
			if failure == nil {
				failure = op.Diagnose(c.table, gone, now)
			}
		})
		if failure != nil {
			_ = c.table.Fail(failure) // Both executors watch the table.
		}
	}
}

func (c *Comm) findDepartures(gone []string) {
	polls := make([]unix.PollFd, len(gone))
	for rank, files := range c.processes {
		polls[rank] = unix.PollFd{Fd: -1, Events: unix.POLLIN}
		if len(files) > 0 {
			polls[rank].Fd = int32(files[0].Fd())
		}
	}
	_, _ = unix.Poll(polls, 0) // If it is interrupted, the next one will tell.
	for rank := range gone {
		if c.table.Left(rank) {
			gone[rank] = "closed the communicator"
		} else if polls[rank].Revents&unix.POLLIN != 0 {
			gone[rank] = "died or exited"
		}
	}
}
