package gpu

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"dfccl/gocore/arena"
	"dfccl/gocore/cuda"
	"dfccl/gocore/gpu/abi"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
	"dfccl/gocore/rendezvous"
	"dfccl/gocore/share"
	"dfccl/gocore/shm"
)

// Options are a team's settings. All but the functions must be the same on every rank.
type Options struct {
	Lanes   int
	Compact bool
	// Link is the slowest between any two ranks.
	Link Link
	// TimeSliced is set if some ranks take turns on a GPU.
	TimeSliced bool
	// ThroughHost keeps the arenas in host memory even if the GPUs can reach each other.
	ThroughHost bool
	// Fatality ends the process, when a stream waits for an operation that has failed. If it
	// is nil, the stream goes on.
	Fatality func(error)
	// Hold, unless it is nil, is told in Fatality's place, and the stream stays held until Release.
	Hold func(error)
	// Sharing is called once if the ranks can reach each other's memory.
	Sharing func() share.Options
}

// errNoPath marks a way of sharing arenas that some rank cannot use. All ranks learn of it together.
var errNoPath = errors.New("no direct path")

// Connect builds one rank's team. Every rank calls it, at the same point of the meeting.
func (e *Engine) Connect(
	ctx context.Context, meeting *rendezvous.Meeting, table *match.Table, library *plan.Library, options Options,
) (*Team, error) {
	t := &Team{
		engine: e, table: table, fatality: options.Fatality, hold: options.Hold, timeSliced: options.TimeSliced,
		layout: newLayout(table.Rank, table.Size, options),
	}
	table.Region.Hold()
	t.undo = append(t.undo, func() error { table.Region.Release(); return nil })
	c := connection{t, ctx, meeting}
	err := c.equip(library)
	if err == nil {
		err = fmt.Errorf("%w: DFCCL_GPU_PATH is host", errNoPath)
		if !options.ThroughHost {
			err = c.shareDeviceMemory()
		}
	}
	if errors.Is(err, errNoPath) {
		t.detour = err.Error()
		t.layout.Machine.Direct, t.layout.Machine.Costs = false, costsOf(AcrossHost, t.timeSliced, table.Size)
		err = c.shareHostMemory()
	} else if err == nil {
		t.oneGPU = options.Link == SameGPU
		t.shares = share.Open(options.Sharing(), e.Context, e.whenQuiet)
	}

	e.mu.Lock()
	e.teams = append(e.teams, t)
	t.closed = err != nil
	e.mu.Unlock()
	if err != nil {
		return nil, err
	}
	return t, nil
}

type connection struct {
	*Team
	ctx     context.Context
	meeting *rendezvous.Meeting
}

// equip gives the GPU what is private to this rank: the table, its counters and its programs.
func (c connection) equip(library *plan.Library) (err error) {
	e := c.engine
	if c.tableAt, err = e.Context.Pin(c.pinned()); err != nil {
		return err
	}
	if c.counters, err = e.Context.Alloc(c.layout.Counters + uint64(len(library.Image))); err != nil {
		return err
	}

	c.programs = c.counters + cuda.Ptr(c.layout.Counters)
	if err := e.zero(c.counters, c.layout.Counters); err != nil {
		return err
	}
	return e.Context.Upload(c.programs, library.Image, e.setUp)
}

// swap tells the other ranks how a step went here, and shares its file if it made
// one. The caller closes the files that it gets.
func (c connection) swap(problem error, file *os.File) (files []*os.File, err error) {
	var mine rendezvous.Offer
	if problem != nil {
		mine.Data = []byte(problem.Error())
	}
	if file != nil {
		mine.Files = []*os.File{file}
		defer rendezvous.CloseFiles(mine.Files)
	}
	offers, err := c.meeting.Exchange(c.ctx, mine)
	for rank, offer := range offers {
		files = append(files, offer.Files...)
		if err == nil && len(offer.Data) > 0 {
			err = fmt.Errorf("%w: rank %d: %s", errNoPath, rank, offer.Data)
		}
	}
	return files, err
}

// shareDeviceMemory puts each arena on its rank's GPU. The driver counts the
// references, so a peer's stores stay harmless after the owner has gone.
func (c connection) shareDeviceMemory() error {
	e := c.engine
	var file *os.File
	granule, problem := e.Context.Granularity()
	if problem == nil {
		c.stride = (c.layout.Bytes + granule - 1) / granule * granule
		var fd int
		if fd, problem = e.Context.CreateShared(c.stride); problem == nil {
			file = os.NewFile(uintptr(fd), "arena")
		}
	}
	files, err := c.swap(problem, file)
	defer rendezvous.CloseFiles(files)
	if err != nil {
		return err
	}
	fds := make([]int, len(files))
	for rank, file := range files {
		fds[rank] = int(file.Fd())
	}
	if c.arenas, problem = e.Context.MapShared(fds, c.stride); problem == nil {
		arenas, stride := c.arenas, c.stride
		c.undo = append(c.undo, func() error { return e.Context.UnmapShared(arenas, len(fds), stride) })
		problem = e.zero(c.arena(), c.layout.Bytes)
	}
	return c.prove(problem)
}

// shareHostMemory puts the arenas in pinned host memory, which any GPU can reach.
func (c connection) shareHostMemory() error {
	c.stride = c.layout.Bytes
	bytes := c.stride * uint64(c.table.Size)
	var file *os.File
	var problem error
	if c.table.Rank == 0 {
		file, problem = shm.Create("dfccl-arenas", bytes)
	}
	files, err := c.swap(problem, file)
	defer rendezvous.CloseFiles(files)
	if err != nil {
		return err
	}
	region, problem := shm.Map(files[0], bytes)
	if problem == nil {
		c.undo = append(c.undo, func() error { region.Release(); return nil })
		c.arenas, problem = c.engine.Context.Pin(region.Bytes)
	}
	if problem == nil {
		c.undo = append(c.undo, func() error { return c.engine.Context.Unpin(region.Bytes) })
	}
	return c.prove(problem)
}

// prove has a kernel of each rank store to every arena, and each rank look for those
// stores. Some machines grant peer access and then drop the stores.
func (c connection) prove(problem error) error {
	const tag = 0xdfcc1
	e, size := c.engine, c.table.Size
	if _, err := c.swap(problem, nil); err != nil {
		return err
	}
	words := c.arena() + cuda.Ptr(c.layout.Probe)
	l := abi.Launch{Op: abi.Op{Rows: [2]uint64{uint64(words)}, FirstTag: tag}}
	c.describeRoute(&l.Op, c.layout.Route(plan.Barrier, 0))
	if problem = e.launch(&l, abi.RoleProbe, 1, narrowThreads, e.setUp); problem == nil {
		problem = e.Context.SyncStream(e.setUp)
	}
	if _, err := c.swap(problem, nil); err != nil {
		return err
	}
	seen := make([]byte, 8*size)
	problem = e.Context.Download(seen, words, e.setUp)
	for rank := 0; rank < size && problem == nil; rank++ {
		if binary.NativeEndian.Uint64(seen[8*rank:]) != arena.Word(tag, 0) {
			problem = fmt.Errorf("a store from rank %d did not arrive", rank)
		}
	}
	_, err := c.swap(problem, nil)
	return err
}
