package gpu

import "dfccl/gocore/task"

// RunInLine is Run for each of some in-order operations on one stream. After a failure, some may
// be pending.
//
// Neighbours that share no memory cannot tell that they run side by side, so they share a launch. The
// last has its own: a later operation follows only that one, whose end must imply all the others'.
func (t *Team) RunInLine(ops []*task.Task) (err error) {
	// An operation that came in between could only follow these, so it loses nothing by waiting here.
	t.joining.Lock()
	defer t.joining.Unlock()
	for _, op := range ops {
		op.InLine = true
	}
	for len(ops) > 0 && err == nil {
		if batch := t.abreast(ops[:len(ops)-1]); batch.count > 1 {
			ops, err = ops[batch.count:], batch.Run()
		} else {
			ops, err = ops[1:], t.Run(ops[0])
		}
	}
	return err
}

// abreast returns the leading operations that can share a launch.
func (t *Team) abreast(ops []*task.Task) (batch Batch) {
	for i, op := range ops {
		for _, earlier := range ops[:i] {
			if op.Conflicts(&earlier.Call) {
				return batch
			}
		}
		wider := batch
		if !wider.Add(t, op) || !wider.CanRun() {
			break
		}
		batch = wider
	}
	return batch
}
