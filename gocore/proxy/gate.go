package proxy

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"dfccl/gocore/arena"
	"dfccl/gocore/cuda"
	"dfccl/gocore/hier"
	"dfccl/gocore/task"
)

// gate is how a job on a GPU and its stand-in talk: as the two seats of a barrier, whose rows are
// in pinned memory. The kernel's header says that the buffers are ready, and the proxy's that
// the operation has ended.
type gate struct {
	rows     *block
	arrived  uint64        // The tag of the run that is under way.
	answered atomic.Uint64 // The tag of the last run that has ended.
	retired  atomic.Bool   // No kernel will look at the rows again.
	quit     atomic.Int32  // How many of the stand-in and the driver have done with the job.
}

// chain names jobs that never run at once, and so share their scratch. Otherwise a program
// that ran far ahead of its GPU would pin memory for each.
//
// Blocking calls form one for each stream and thread, since two threads' launches can interleave.
// The zero chain is that of the jobs in order.
type chain struct {
	stream uint64
	thread int
}

// maxChains bounds what streams and threads that have gone leave behind.
const maxChains = 64

// provide pins what a job on a GPU will need, while that is still the submitter's business.
func (j *Job) provide() (err error) {
	t, bytes := j.team, j.measure(new(hier.Wave))
	if j.rows != nil {
		return nil
	}
	if j.rows, err = t.Pinned.get(2 * task.ErrandRow); err != nil {
		return err
	}
	clear(unsafe.Slice((*byte)(j.rows.memory), 2*task.ErrandRow))
	if j.task.Captured || !j.serial && !j.task.InOrder {
		j.scratch, err = t.Pinned.get(bytes)
		return err
	}

	var key chain
	if !j.task.InOrder {
		key.thread = unix.Gettid()
		if key.stream, err = t.GPU.Engine().Context.StreamID(cuda.Stream(j.task.Stream)); err != nil {
			return err
		}
	}
	t.mu.Lock()
	if shared := t.chains[key]; shared != nil && shared.fits(bytes) {
		j.scratch = t.Pinned.hold(shared)
	}
	t.mu.Unlock()
	if j.scratch != nil {
		return nil
	}
	if j.scratch, err = t.Pinned.get(bytes); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.chains) == maxChains {
		t.dropChains()
	}
	t.Pinned.put(t.chains[key])
	t.chains[key] = t.Pinned.hold(j.scratch)
	return nil
}

// dropChains needs mu.
func (t *Team) dropChains() {
	for _, shared := range t.chains {
		t.Pinned.put(shared)
	}
	clear(t.chains)
}

// Rows returns where the GPU sees the rows.
func (j *Job) Rows() uint64 { return uint64(uintptr(j.rows.memory) + j.rows.shift) }

// Answered reports whether the run with a tag has ended.
func (j *Job) Answered(tag uint64) bool { return j.answered.Load() >= tag }

// Retire says that the stand-in has ended, or will never be launched.
func (j *Job) Retire() {
	if j.ordinal == 0 {
		j.quit.Add(1)
	}
	j.retired.Store(true)
	j.letGo()
}

func (j *Job) letGo() {
	if j.quit.Add(1) == 2 {
		j.team.Pinned.put(j.rows)
		j.team.Pinned.put(j.scratch)
	}
}

func (j *Job) header(row, seat int) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Add(j.rows.memory, row*task.ErrandRow+8*seat))
}

// arrival returns the row in which the kernel has begun a new run.
func (j *Job) arrival() (row int, ok bool) {
	for row := range 2 {
		if tag := j.header(row, 0).Load() >> arena.PayloadBits; tag > j.answered.Load() {
			j.arrived = tag
			return row, true
		}
	}
	return 0, false
}

func (j *Job) answer() {
	row, _ := j.arrival()
	j.answered.Store(j.arrived)
	j.header(row, 1).Store(arena.Word(j.arrived, arena.OfferNothing<<arena.OfferShift))
	table := j.team.Table
	table.Member(table.Rank).Wake.Store(1)
}
