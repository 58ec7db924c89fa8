package gpu

import (
	"cmp"

	"dfccl/gocore/call"
	"dfccl/gocore/cuda"
	"dfccl/gocore/gpu/abi"
	"dfccl/gocore/task"
)

// MaxFused bounds a Batch.
const MaxFused = abi.MaxFused

// Batch is operations that share one launch. Each is matched by itself, so peers cannot tell.
type Batch struct {
	count, lanes int
	teams        [MaxFused]*Team
	tasks        [MaxFused]*task.Task
}

// Add reports false if an operation needs another launch.
func (b *Batch) Add(t *Team, op *task.Task) bool {
	if b.count == MaxFused || op.Captured || op.Stream == call.NoStream ||
		b.count > 0 && (t.engine != b.teams[0].engine || op.Stream != b.tasks[0].Stream) {
		return false
	}
	b.teams[b.count], b.tasks[b.count] = t, op
	b.count++
	b.lanes += op.Plan.Staged.Lanes
	return true
}

// CanRun reports whether the operations may run side by side, within the rank's share of the GPU.
// One that parks its stream may not: it would count in the leader's record without holding it.
func (b *Batch) CanRun() bool {
	for i, op := range b.tasks[:b.count] {
		if t := b.teams[i]; op.InOrder && !op.InLine || t.timeSliced || b.lanes > max(t.layout.Machine.Lanes, b.count) {
			return false
		}
	}
	return true
}

// Submit is Team.Submit for each operation. It returns the works of those before the first failure.
func (b *Batch) Submit() (works [MaxFused]*Work, err error) {
	e := b.teams[0].engine
	e.quiet.RLock()
	defer e.quiet.RUnlock()
	for i, t := range b.teams[:b.count] {
		works[i] = &Work{team: t}
	}
	return works, b.start(&works, nil)
}

// Run orders the stream behind all the operations. After a failure, some may be pending.
func (b *Batch) Run() error {
	e := b.teams[0].engine
	e.quiet.RLock()
	defer e.quiet.RUnlock()
	var works [MaxFused]*Work
	err := b.start(&works, new(leader))
	for _, w := range works {
		if w != nil && err == nil {
			err = e.order(cuda.Stream(b.tasks[0].Stream), w)
		}
	}
	return err
}

func (b *Batch) start(works *[MaxFused]*Work, lead *leader) (err error) {
	var launch abi.Batch
	var entries [MaxFused]*entry
	for i := 0; i < b.count && err == nil; i++ {
		if works[0] != nil && works[i] == nil {
			works[i] = &Work{team: b.teams[i]} // The stream may not wait with a kernel.
		}
		var en entered
		if en, err = b.teams[i].enter(b.tasks[i], works[i], lead, &launch.Ops[i]); err == nil {
			entries[i], works[i] = en.entry, en.work
			launch.Count++
		}
	}
	clear(works[launch.Count:])
	if launch.Count == 0 {
		return err
	}
	role := uint32(abi.RoleRun)
	if works[0] != nil {
		role = abi.RolePost
	}
	if cause := b.teams[0].engine.launchBatch(&launch, role, cuda.Stream(b.tasks[0].Stream)); cause != nil {
		for i, en := range entries[:launch.Count] {
			err = cmp.Or(err, b.teams[i].notLaunched(en, cause))
		}
	}
	return err
}

// leader is the first entry of a blocking batch, whose record counts the ends of all.
type leader struct{ *entry }

func (l *leader) add(en *entry) {
	if l.entry == nil {
		l.entry = en
	}
	en.lead = l.entry
	l.followers++
}
