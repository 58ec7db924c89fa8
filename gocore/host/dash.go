package host

import (
	"dfccl/gocore/shm"
)

const (
	// dashVolume bounds a job that keeps the team's lock from start to end.
	dashVolume = 256 << 10
	// A dash gives up after this many polls in a row that find nothing, which take a few microseconds.
	dashPolls, crowdedPolls = 128, 4
)

// dash runs a short job that has been offered, is the only one pending and is in no queue. If it
// stalls, dash returns false and leaves it to the scheduler.
func (t *Team) dash(j *Job) (finished bool) {
	route, polls := j.task.Route, dashPolls
	if t.neighbours() > 0 {
		polls = crowdedPolls
	}
	for idle := 0; idle < polls; idle++ {
		if j.pass != nil || t.hear(j) && (t.choosePass(j) || route.Seat == route.Leader && t.grant(j) && t.choosePass(j)) {
			moved, finished := t.advance(j)
			if finished {
				return true
			}
			if moved {
				idle = 0
				continue
			}
		}
		shm.Pause()
	}
	return false
}
