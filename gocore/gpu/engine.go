package gpu

import (
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"dfccl/gocore/cuda"
	"dfccl/gocore/gpu/abi"
	"dfccl/gocore/shm"
)

// Engine is the scheduler of one CUDA context. It lasts as long as the process,
// since neither loading nor freeing its parts can be done beside a resident kernel.
type Engine struct {
	Context cuda.Context
	Device  cuda.Device

	kernel, batchKernel cuda.Function
	overlaps            bool
	daemon              cuda.Stream
	setUp               cuda.Stream
	standIn             cuda.Stream // Does the waiting for streams that may not.
	scheduler           cuda.Ptr
	mailbox             *abi.Mailbox
	mailboxAt           cuda.Ptr
	bell                shm.Bell // Wakes the watcher.

	// quiet is shared by every submission and wait, and exclusive to the calls that free memory.
	quiet   sync.RWMutex
	extents extentPool
	// launched is the ticket of the latest blocking call that is on its stream.
	launched atomic.Uint64

	mu       sync.Mutex
	teams    []*Team
	pending  []*entry
	spare    []*entry // Last in, first out, which keeps the records in use few and cached.
	records  []*entry
	spinners spinners
	ticket   uint64
	// burst counts the asynchronous operations that may run in any order, up to the last before a wait.
	burst    int
	waited   bool
	latest   *entry // The last to be published, unless a wait has followed.
	reported uint32 // Completions read.
	launches uint32 // Of the daemon.
	period   time.Duration
	busyAt   uint64 // The ticket at the watcher's last look.
	stats    Stats
	// inspected is when the context was last asked whether it is sound, or nothing was pending.
	inspected  time.Time
	inspecting bool
}

// Stats counts what the kernels of one context have done.
type Stats struct{ Preemptions, DaemonLaunches, DaemonExits uint64 }

var engines struct {
	sync.Mutex
	byContext map[cuda.Context]*Engine
}

// EngineOf returns the context's engine, and makes it on first use.
func EngineOf(context cuda.Context) (*Engine, error) {
	engines.Lock()
	defer engines.Unlock()
	if e := engines.byContext[context]; e != nil {
		return e, nil
	}
	e := &Engine{Context: context}
	if err := e.load(); err != nil {
		return nil, err
	}
	if engines.byContext == nil {
		engines.byContext = map[cuda.Context]*Engine{}
	}
	engines.byContext[context] = e
	go e.watch()
	return e, nil
}

func (e *Engine) load() error {
	devices, err := cuda.Devices()
	if err != nil {
		return err
	}
	e.Device = devices[e.Context.Ordinal]
	image, overlaps, err := imageFor(e.Device)
	if err != nil {
		return err
	}
	e.overlaps = overlaps
	module, err := e.Context.Load(image)
	if err != nil {
		return err
	}
	if e.kernel, err = e.Context.Function(module, "dfccl_single"); err != nil {
		return err
	}
	if e.batchKernel, err = e.Context.Function(module, "dfccl_batch"); err != nil {
		return err
	}
	for _, stream := range []*cuda.Stream{&e.daemon, &e.setUp, &e.standIn} {
		if *stream, err = e.Context.NewStream(); err != nil {
			return err
		}
	}
	mailbox, at, err := e.PinFresh(uint64(unsafe.Sizeof(abi.Mailbox{})))
	if err != nil {
		return err
	}
	e.mailbox, e.mailboxAt = (*abi.Mailbox)(mailbox), at
	const bytes = uint64(unsafe.Sizeof(abi.Scheduler{}))
	if e.scheduler, err = e.Context.Alloc(bytes); err != nil {
		return err
	}
	return e.zero(e.scheduler, bytes)
}

func (e *Engine) zero(at cuda.Ptr, bytes uint64) error {
	if err := e.Context.Zero(at, bytes, e.setUp); err != nil {
		return err
	}
	return e.Context.SyncStream(e.setUp)
}

// PinFresh returns zeroed host memory that kernels can reach, for the life of the process.
func (e *Engine) PinFresh(bytes uint64) (unsafe.Pointer, cuda.Ptr, error) {
	region, err := shm.Map(nil, bytes)
	if err != nil {
		return nil, 0, err
	}
	at, err := e.Context.Pin(region.Bytes)
	if err != nil {
		region.Release()
		return nil, 0, err
	}
	return region.At(0), at, nil
}

// Stats returns the counters.
func (e *Engine) Stats() Stats {
	e.mu.Lock()
	defer e.mu.Unlock()
	// Blocks write their counts in no particular order.
	e.stats.Preemptions = max(e.stats.Preemptions, atomic.LoadUint64(&e.mailbox.Preemptions))
	e.stats.DaemonExits = e.stats.DaemonLaunches - uint64(e.launches-atomic.LoadUint32(&e.mailbox.DaemonExits))
	return e.stats
}
