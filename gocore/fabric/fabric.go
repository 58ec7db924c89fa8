package fabric

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"dfccl/gocore/wire"
)

// A plugin's close may wait for a peer, even a dead one. We wait no longer than this for it.
const grace = 2 * time.Second

// Config is what [Open] needs to know of the rank. All of it is optional.
type Config struct {
	Getenv func(string) string
	Log    func(format string, args ...any) // called from any goroutine
	// Patience is how long a transient failure is retried. Zero is for ever.
	Patience time.Duration

	GPU       string // its PCI address, such as "0000:3B:00.0"
	NUMANode  int    // of a rank with no GPU, or -1
	LocalRank int
	Sysfs     string // "/sys" unless set
	// Bind runs first on the thread that starts the plugin and opens its connections.
	// A rank with a GPU makes its context current there, as plugins expect.
	Bind func()
}

// Fabric is a started plugin. Keep and Drop may be called at any time, from any goroutine.
type Fabric struct {
	config  Config
	plugin  *plugin
	devices []Device
	rails   []Device
	// Listeners that nobody is told of. A plugin builds its endpoints for the first and frees
	// them after the last, which takes seconds and may wait for resident kernels.
	anchor pending

	// Plugins keep an endpoint for each thread that connects, so only one does.
	jobs      chan func()
	jobBegan  atomic.Pointer[time.Time] // nil between jobs
	life      context.Context
	end       context.CancelFunc
	workers   sync.WaitGroup // all that may send a job
	abandoned atomic.Bool    // a connect was left half done, which nothing can undo

	mu       sync.Mutex // also guards the channels' state
	regions  []*region
	channels map[*channel]struct{}
}

var _ wire.Fabric = (*Fabric)(nil)

// Open finds and starts a plugin as NCCL would. It returns nil, nil if none works,
// and logs why, unless NCCL_NET insists on one.
func Open(config Config) (*Fabric, error) {
	if config.Getenv == nil {
		config.Getenv = os.Getenv
	}
	if config.Log == nil {
		config.Log = func(string, ...any) {}
	}
	config.Sysfs = cmp.Or(config.Sysfs, "/sys")
	if slices.Contains([]string{"INFO", "TRACE"}, strings.ToUpper(config.Getenv("NCCL_DEBUG"))) {
		beVerbose()
	}
	f := &Fabric{config: config, jobs: make(chan func()), channels: map[*channel]struct{}{}}
	go f.serve()
	var err error
	f.run(context.Background(), func() { err = f.find() })
	if f.plugin == nil {
		close(f.jobs)
		return nil, err
	}
	f.anchor.f = f
	f.run(context.Background(), func() { f.warn(f.anchor.listen()) })
	f.life, f.end = context.WithCancel(context.Background())
	return f, nil
}

func (f *Fabric) serve() {
	runtime.LockOSThread() // for good, so that what Bind did ends with the thread
	if f.config.Bind != nil {
		f.config.Bind()
	}
	for job := range f.jobs {
		f.jobBegan.Store(new(time.Now()))
		job()
		f.jobBegan.Store(nil)
	}
}

// stuck reports whether the Fabric's thread has been in one job for too long.
func (f *Fabric) stuck() bool {
	began := f.jobBegan.Load()
	return began != nil && time.Since(*began) > jobLimit
}

// run does a job on the Fabric's thread, unless ctx ends before the job's turn comes.
func (f *Fabric) run(ctx context.Context, job func()) bool {
	done := make(chan struct{})
	select {
	case f.jobs <- func() { job(); close(done) }:
		<-done
	case <-ctx.Done():
		return false
	}
	f.mu.Lock() // A transfer that is failing now keeps its explanation.
	lines := takeLog()
	f.mu.Unlock()
	for _, line := range lines {
		f.config.Log("network plugin: %s", line)
	}
	return true
}

func (f *Fabric) warn(err error) {
	if err != nil {
		f.config.Log("%v", err)
	}
}

func (f *Fabric) awaitClosing(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(grace):
		f.config.Log("the network plugin is still closing a connection after %v", grace)
	}
}

// Close ends whatever is still open. It must not overlap a call from wire.
func (f *Fabric) Close() {
	if f.life.Err() != nil {
		return
	}
	f.end()
	f.mu.Lock()
	for c := range f.channels {
		c.shut()
	}
	f.mu.Unlock()
	done := make(chan struct{})
	go func() {
		f.workers.Wait()
		f.run(context.Background(), func() {
			f.anchor.discard()
			if !f.abandoned.Load() {
				f.warn(f.plugin.finish())
			}
		})
		close(f.jobs)
		close(done)
	}()
	f.awaitClosing(done)
}

// TakesGPU reports whether [Fabric.Keep] takes GPU memory.
func (f *Fabric) TakesGPU() bool {
	return !slices.ContainsFunc(f.rails, func(d Device) bool { return !d.TakesGPU })
}

// Description says which plugin runs, and on what.
type Description struct {
	Name, Library string
	Version       int
	Devices       []Device
	Used          []Device // by this rank: some of Devices, or their fusion
}

// Describe is for people to read.
func (f *Fabric) Describe() Description {
	return Description{f.plugin.name, cmp.Or(f.plugin.file, "the program"), f.plugin.version(),
		slices.Clone(f.devices), slices.Clone(f.rails)}
}

func (d Description) String() string {
	var used []string
	for _, device := range d.Used {
		used = append(used, device.String())
	}
	return fmt.Sprintf("%s (v%d, from %s), on %s", d.Name, d.Version, d.Library, strings.Join(used, ", "))
}

func (d Device) String() string {
	memory := "host memory"
	if d.TakesGPU {
		memory = "host and GPU memory"
	}
	return fmt.Sprintf("%s (%g Gb/s, %s)", d.Name, float64(d.Megabits)/1000, memory)
}
