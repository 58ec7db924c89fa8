package comm

import (
	"dfccl/gocore/share"
)

// sharing describes the communicator to the package that maps the ranks' buffers.
func (c *Comm) sharing(greetings []greeting, offset uint64) share.Options {
	o := share.Options{
		Rank: c.table.Rank, Size: c.table.Size, Region: c.table.Region, Offset: offset,
		Limit: uint64(c.settings.ShareLimit), Peers: readers{c.process, c.peers},
	}
	mine := greetings[o.Rank]
	for rank, g := range greetings {
		if g.Process == mine.Process {
			o.Here |= 1 << rank
		} else if g.GPU != mine.GPU {
			o.Far |= 1 << rank
		}
	}
	c.process.mu.Lock()
	defer c.process.mu.Unlock()
	for _, known := range c.peers {
		known.users++
	}
	return o
}

// readers watches the peers for as long as they may map a buffer, which can outlast the communicator.
type readers struct {
	process *Process
	peers   []*peer
}

func (r readers) Died(rank int) bool { return ended(r.peers[rank])[0] }

func (r readers) Release() { r.process.forget(r.peers) }
