package comm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"dfccl/gocore/fault"
	"dfccl/gocore/timeline"
)

const (
	// maxTraces bounds the traces that a process writes of its own accord.
	maxTraces = 4
	// tracePatience is how long one of them can hold up a rank that is about to go.
	tracePatience = 5 * time.Second
)

// WriteTrace writes the timelines of this process and of those that it shares a communicator with.
func WriteTrace(path string) error {
	p := &thisProcess
	p.mu.Lock()
	if len(p.comms) == 0 {
		p.mu.Unlock()
		return fault.New(fault.Invalid, "there is no timeline to write, since no communicator is open")
	}
	p.refresh(time.Now())
	processes := p.timelines()
	p.mu.Unlock()
	return timeline.Save(path, processes)
}

func (p *Process) timelines() (processes []timeline.Process) {
	for _, known := range p.peers {
		processes = append(processes, known.board.Timeline())
	}
	return processes
}

// traceFailure starts to write a trace into a directory, unless that is "". With many ranks
// that takes longer than the heartbeat may pause.
func (p *Process) traceFailure(directory string) {
	if directory == "" || len(p.traces) == maxTraces {
		return
	}
	writing, done := context.WithTimeout(context.Background(), tracePatience)
	p.traces = append(p.traces, writing.Done())
	rank, processes, now := p.rank, p.timelines(), time.Now()
	go func() {
		defer done()
		file, err := os.CreateTemp(directory, fmt.Sprintf("dfccl-trace-%s-*.json", now.Format("20060102-150405")))
		if err == nil {
			err = errors.Join(timeline.Write(file, processes, now), file.Close())
		}
		if err != nil {
			logger.Printf("rank %d could not write the timeline of its failure: %v", rank, err)
		} else {
			logger.Printf("rank %d wrote the timeline of its failure, which Perfetto opens, to %q", rank, file.Name())
		}
	}()
}
