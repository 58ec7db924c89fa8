package comm

import (
	"encoding/json"
	"runtime"
	"slices"
	"sync"
	"time"
	"unsafe"

	"dfccl/gocore/fabric"
	"dfccl/gocore/gpu"
	"dfccl/gocore/proxy"
	"dfccl/gocore/shm"
	"dfccl/gocore/wire"
)

// gateway is a process's way to other hosts, which all its communicators share. It lasts as long
// as the process. A process that is several ranks of one communicator has one for each.
type gateway struct {
	node    *wire.Node
	fabric  *fabric.Fabric // May be nil.
	scratch proxy.Pool

	mu       sync.Mutex
	pinned   map[*gpu.Engine]*proxy.Pool
	sending  sync.Mutex            // Keeps the pieces of a letter together.
	arriving map[*wire.Peer][]byte // Only the node's handler uses it.
}

const (
	// letters is the wire's group for what monitors ask and answer. No communicator has its number.
	letters = 0
	// farewell is how long a rank that is about to go waits for what it has sent to arrive.
	farewell = 2 * time.Second
)

func (f *founder) openGateway(index int, toward string) (_ *gateway, err error) {
	p := f.process
	p.opening.Lock()
	defer p.opening.Unlock()
	if g := p.gateways[index]; g != nil {
		return g, nil
	}
	g := &gateway{pinned: map[*gpu.Engine]*proxy.Pool{}, arriving: map[*wire.Peer][]byte{}}
	rank := f.globalRank
	plugin := fabric.Config{
		Getenv: f.getenv, Patience: f.settings.Timeout, NUMANode: -1, LocalRank: f.place.LocalRank,
		Log: func(format string, args ...any) { logger.Printf("rank %d: "+format, append([]any{rank}, args...)...) },
	}
	if f.engine != nil {
		plugin.GPU, plugin.Bind = f.engine.Device.PCIBusID, f.engine.Context.Bind
	}
	if g.fabric, err = fabric.Open(plugin); err != nil {
		return nil, err
	}
	config := wire.Config{
		Protocol: protocol, Interfaces: f.getenv("NCCL_SOCKET_IFNAME"), Family: f.getenv("NCCL_SOCKET_FAMILY"),
		Toward: toward, Patience: f.settings.Timeout, Log: func(line string) { plugin.Log("%s", line) },
	}
	// Pumps poll, so they get only cores that the host's ranks can spare.
	const mostPumps = 4
	seat, seats := f.neighbourhood()
	config.Pumps = min(runtime.GOMAXPROCS(0)/seats/2-1, mostPumps)
	if g.fabric != nil {
		config.Fabric = g.fabric
	} else if advice := fabric.Advice("/sys", f.getenv); advice != "" && seat == 0 {
		config.Log(advice)
	}
	if g.node, err = wire.Open(config); err != nil {
		if g.fabric != nil {
			g.fabric.Close()
		}
		return nil, err
	}
	g.scratch.Grow = func(bytes uint64) (unsafe.Pointer, uintptr, error) {
		region, err := shm.Map(nil, bytes)
		if err != nil {
			return nil, 0, err
		}
		return region.At(0), 0, g.keep(region.Bytes)
	}
	g.node.Listen(letters, func(from *wire.Peer, piece []byte) {
		text := append(g.arriving[from], piece...)
		if g.arriving[from] = text; len(piece) == 0 {
			delete(g.arriving, from)
			go p.read(g, from, text) // Whoever polls has other things to do.
		}
	})
	if p.gateways == nil {
		p.gateways = map[int]*gateway{}
	}
	p.gateways[index] = g
	return g, nil
}

// keep lets a plugin register memory once, and not for each transfer.
func (g *gateway) keep(memory []byte) error {
	if g.fabric == nil {
		return nil
	}
	return g.fabric.Keep(memory, false)
}

func (g *gateway) pinnedFor(engine *gpu.Engine) *proxy.Pool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if engine != nil && g.pinned[engine] == nil {
		g.pinned[engine] = &proxy.Pool{Grow: func(bytes uint64) (unsafe.Pointer, uintptr, error) {
			memory, at, err := engine.PinFresh(bytes)
			if err != nil {
				return nil, 0, err
			}
			return memory, uintptr(at) - uintptr(memory), g.keep(unsafe.Slice((*byte)(memory), bytes))
		}}
	}
	return g.pinned[engine]
}

// send tells a letter in pieces, and then an empty one.
func (g *gateway) send(to *wire.Peer, l letter) {
	text, _ := json.Marshal(l) // It is plain data.
	g.sending.Lock()
	defer g.sending.Unlock()
	for piece := range slices.Chunk(text, wire.MaxTell) {
		to.Tell(letters, piece)
	}
	to.Tell(letters, nil)
}
