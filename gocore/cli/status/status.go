package status

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"dfccl/gocore/board"
	"dfccl/gocore/timeline"
	"dfccl/gocore/waits"
)

// Options are the command's arguments.
type Options struct {
	PID   int // Of any process of the job to show, or 0 for all jobs.
	JSON  bool
	Trace string // A file to write the timeline to, or "".
}

// Run shows the jobs. It is an error if there is none.
func Run(options Options, w io.Writer) error {
	var all []Sighting
	boards, now := map[waits.ID]*board.Found{}, time.Now()
	for _, found := range board.Find() {
		defer found.File.Close()
		all = append(all, Sighting{found.Report(), found.PID, found.Silent(now)})
		boards[found.Report().Process] = found
	}

	jobs, timelines := []Job{}, []timeline.Process{}
	for _, sightings := range Connect(all) {
		if options.PID != 0 && !slices.ContainsFunc(sightings, func(s Sighting) bool { return s.PID == options.PID }) {
			continue
		}
		jobs = append(jobs, Describe(sightings, now))
		for i := 0; options.Trace != "" && i < len(sightings); i++ {
			timelines = append(timelines, boards[sightings[i].Report.Process].Timeline())
		}
	}

	if options.JSON {
		if err := printJSON(w, jobs); err != nil {
			return err
		}
	}
	for i := 0; !options.JSON && i < len(jobs); i++ {
		jobs[i].print(w)
	}
	switch {
	case len(jobs) == 0 && options.PID != 0:
		return fmt.Errorf("process %d has no communicator open, or is not this user's", options.PID)
	case len(jobs) == 0:
		return errors.New("no process of this user has a communicator open")
	case options.Trace != "":
		return timeline.Save(options.Trace, timelines)
	}
	return nil
}
