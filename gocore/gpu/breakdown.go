package gpu

import (
	"time"

	"dfccl/gocore/cuda"
	"dfccl/gocore/fault"
)

// inspectionPeriod is how often a context with pending operations is asked whether it is sound.
const inspectionPeriod = time.Second

// suspectFault finds out if some kernel of the program has faulted, which ends ours with no word.
// The question is a CUDA call, and could be stuck, so it has a goroutine of its own.
func (e *Engine) suspectFault(now time.Time) {
	if len(e.pending) == 0 {
		e.inspected = now
	}
	if e.inspecting || now.Sub(e.inspected) < inspectionPeriod {
		return
	}
	e.inspecting = true
	go func() {
		if _, err := e.Context.StreamIdle(e.setUp); cuda.IsFault(err) {
			e.breakDown("has lost its GPU", err)
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		e.inspecting, e.inspected = false, time.Now()
	}()
}

// breakDown fails every communicator, for a context that will run no more kernels.
func (e *Engine) breakDown(what string, cause error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, t := range e.teams {
		if t.closed && t.pending == 0 {
			continue
		}
		failure := t.table.Fail(fault.New(fault.System, "%s %s: %v", t.table.Who(t.table.Rank), what, cause))
		if cuda.IsFault(cause) {
			t.table.Member(t.table.Rank).Faulted.Store(true)
			t.abort(failure) // No stream will go on, so the process may.
		}
	}
}
