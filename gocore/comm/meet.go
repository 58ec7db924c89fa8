package comm

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"time"

	"dfccl/gocore/call"
	"dfccl/gocore/fault"
	"dfccl/gocore/gpu"
	"dfccl/gocore/host"
	"dfccl/gocore/launcher"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
	"dfccl/gocore/rendezvous"
	"dfccl/gocore/share"
	"dfccl/gocore/shm"
	"dfccl/gocore/waits"
)

// protocol changes with any layout or rule that ranks share.
const protocol = "6"

// founder is what a rank brings to the making of a communicator.
type founder struct {
	process    *Process
	place      launcher.Place
	roster     *roster // Nil on one host.
	name       string  // "" for match.World. Rank 0's counts.
	globalRank int
	settings   Settings
	getenv     func(string) string // For NCCL's settings of the network.
	interrupt  call.Interrupt
	census     func() Census
	engine     *gpu.Engine
	noGPU      string // Why engine is nil.
	// absence says why a rank that is known from a parent will not come. It may be nil.
	absence func() error

	inOrder, singleThreaded bool
}

// greeting is what each rank tells the others first.
type greeting struct {
	Process    waits.ID
	Group      waits.ID // Rank 0's counts.
	Name       string
	GlobalRank int
	NoGPU      string
	seating
	SMs         int
	Share       int // gpu.Engine.Share.
	ThroughHost bool
}

func (f *founder) meet(ctx context.Context) (_ *Comm, err error) {
	if f.place.Desk != nil {
		if err := f.callRoll(ctx); err != nil {
			return nil, err
		}
	}
	rank, size := f.neighbourhood()
	if size > plan.MaxSeats {
		return nil, fault.New(fault.Invalid, "the job has %d ranks on one host, and dfccl takes at most %d", size, plan.MaxSeats)
	}
	meeting, err := f.join(ctx, rank, size)
	if err != nil {
		return nil, err
	}
	c := &Comm{founder: *f, library: plan.NewLibrary(rank, size)}
	defer func() {
		if err != nil {
			meeting.Fail(err)
			c.free()
		}
		_ = meeting.Close()
	}()

	greetings, err := c.greet(ctx, meeting)
	if err != nil {
		return nil, err
	}
	layout, region := host.NewLayout(rank, size), (*shm.Region)(nil)
	windowsAt := match.Bytes(size) + uint64(size)*layout.Bytes
	if region, err = mapCommon(ctx, meeting, rank, windowsAt+share.Bytes(size)); err != nil {
		return nil, err
	}
	c.table = match.Open(region, rank, size, f.settings.Timeout)
	c.table.ID, c.table.Interrupt = uint64(greetings[0].Group), f.interrupt
	c.table.SetName(cmp.Or(greetings[0].Name, match.World))
	for _, g := range greetings {
		c.table.Global = append(c.table.Global, g.GlobalRank)
	}
	if r := c.roster; r != nil {
		c.table.ID, c.table.Seated, c.table.Global = uint64(r.group), r.atlas.Hosts[r.atlas.Host(c.place.Rank)], nil
		for _, theirs := range r.cards {
			c.table.Global = append(c.table.Global, theirs.GlobalRank)
		}
	}
	if options, ok := c.gpuOptions(greetings); ok {
		options.Sharing = func() share.Options { return c.sharing(greetings, windowsAt) }
		if c.gpu, err = f.engine.Connect(ctx, meeting, c.table, c.library, options); err != nil {
			return nil, err
		}
	}
	if arenas := region.At(match.Bytes(size)); c.roster == nil {
		c.host = host.NewTeam(c.table, layout, arenas)
	} else {
		c.host = host.NewSteppedTeam(c.table, layout, arenas)
		if err := c.startProxy(); err != nil {
			return nil, err
		}
	}
	for rank, known := range c.peers {
		c.host.Share(rank, known.heap)
	}
	c.holders.Store(2) // The user's handle, and the monitor.
	c.process.add(c)
	return c, nil
}

// join watches for absent ranks, since a meeting cannot tell that one which has not arrived has gone.
// None can have finished its start-up before this returns.
func (f *founder) join(ctx context.Context, rank, size int) (*rendezvous.Meeting, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if absence := f.absence; absence != nil {
		f.absence = nil
		go func() {
			for ; ctx.Err() == nil; time.Sleep(monitorPeriod) {
				if err := absence(); err != nil {
					cancel(err)
				}
			}
		}()
	}
	return rendezvous.Join(ctx, f.place.Address, rank, size, protocol)
}

// greet swaps greetings, and what the processes need to watch each other.
func (c *Comm) greet(ctx context.Context, meeting *rendezvous.Meeting) ([]greeting, error) {
	id, files, err := c.process.introduce()
	if err != nil {
		return nil, err
	}
	defer rendezvous.CloseFiles(files)
	mine := greeting{
		Process: id, Group: newID(), Name: c.name, GlobalRank: c.globalRank, NoGPU: c.noGPU, ThroughHost: c.settings.ThroughHost,
	}
	if c.engine != nil {
		mine.seating, mine.SMs, mine.Share = seatingOf(c.engine.Device), c.engine.Device.SMs, c.engine.Share()
	}
	data, err := json.Marshal(mine)
	if err != nil {
		return nil, err
	}
	offers, err := meeting.Exchange(ctx, rendezvous.Offer{Data: data, Files: files})
	greetings := make([]greeting, len(offers))
	for rank, offer := range offers {
		if err == nil {
			err = json.Unmarshal(offer.Data, &greetings[rank])
		}
		if err != nil {
			rendezvous.CloseFiles(offer.Files)
			continue
		}
		c.peers = append(c.peers, c.process.know(greetings[rank].Process, offer.Files))
	}
	return greetings, err
}

// mapCommon maps memory that rank 0 makes.
func mapCommon(ctx context.Context, meeting *rendezvous.Meeting, rank int, bytes uint64) (*shm.Region, error) {
	var offer rendezvous.Offer
	if rank == 0 {
		file, err := shm.Create("dfccl", bytes)
		if err != nil {
			return nil, err
		}
		offer.Files = []*os.File{file}
		defer rendezvous.CloseFiles(offer.Files)
	}
	offers, err := meeting.Exchange(ctx, offer)
	if err != nil {
		return nil, err
	}
	defer rendezvous.CloseFiles(offers[0].Files)
	return shm.Map(offers[0].Files[0], bytes)
}

// gpuOptions gives every rank the same answer. The communicator serves device memory only if all have a GPU.
func (c *Comm) gpuOptions(greetings []greeting) (gpu.Options, bool) {
	options := gpu.Options{Lanes: plan.MaxLanes, Compact: true}
	if !c.settings.Raise {
		options.Fatality = c.fatality
	}
	if c.settings.hold {
		options.Hold = c.announceHold
	}
	sharers := map[[16]byte]int{}
	for rank, g := range greetings {
		if g.NoGPU != "" {
			c.doWithoutGPU(rank, g.NoGPU)
			return options, false
		}
		sharers[g.GPU]++
		options.ThroughHost = options.ThroughHost || g.ThroughHost
	}
	if c.roster != nil {
		clear(sharers) // Containers that count as hosts may share a GPU.
		for _, theirs := range c.roster.cards {
			sharers[theirs.GPU]++
		}
	}
	for _, g := range greetings {
		options.Lanes = min(options.Lanes, gpu.Lanes(g.SMs, sharers[g.GPU]), cmp.Or(g.Share, plan.MaxLanes))
		options.Compact = options.Compact && g.Share != 0
	}
	options.Link, options.TimeSliced = worstLink(greetings)
	return options, true
}
