package comm

import (
	"errors"
	"fmt"
	"os"
	"time"

	"dfccl/gocore/fault"
	"dfccl/gocore/timeline"
)

// maxTraces bounds the traces that a process writes of its own accord.
const maxTraces = 4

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

// traceFailure writes a trace into a directory, unless that is "", and returns what to log.
func (p *Process) traceFailure(directory string) []string {
	if directory == "" || p.traces == maxTraces {
		return nil
	}
	p.traces++
	file, err := os.CreateTemp(directory, fmt.Sprintf("dfccl-trace-%s-*.json", time.Now().Format("20060102-150405")))
	if err == nil {
		err = errors.Join(timeline.Write(file, p.timelines(), time.Now()), file.Close())
	}
	if err != nil {
		return []string{fmt.Sprintf("rank %d could not write the timeline of its failure: %v", p.rank, err)}
	}
	return []string{fmt.Sprintf("rank %d wrote the timeline of its failure, which Perfetto opens, to %q", p.rank, file.Name())}
}
