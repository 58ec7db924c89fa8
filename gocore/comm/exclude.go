package comm

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"dfccl/gocore/fault"
	"dfccl/gocore/waits"
)

// BeginShrink begins a communicator of all ranks but some, which take no part. It uses nothing of c
// but what is known of its ranks, so c may have failed, and stays as it is.
func (c *Comm) BeginShrink(excluded []int) (*Opening, error) {
	if c.closed.Load() {
		return nil, ErrClosed
	}
	for _, rank := range excluded {
		if rank == c.place.Rank {
			return nil, fault.New(fault.Invalid, "rank %d excludes itself; only the ranks that stay make this call", rank)
		} else if rank < 0 || rank >= c.place.Size {
			return nil, fault.New(fault.Invalid, "the excluded rank %d is not one of the ranks 0 to %d", rank, c.place.Size-1)
		}
	}
	var members []int
	for rank := range c.place.Size {
		if !slices.Contains(excluded, rank) {
			members = append(members, rank)
		}
	}
	child := c.offspring(members, c.groupOf(members), fmt.Sprintf("%.200s/shrunk", c.table.Name()))
	return c.begun.adopt(begin(c.interrupt, func(ctx context.Context) (*Comm, error) { return child.found(ctx, nil) })), nil
}

// groupOf gives the members the same new number, without a word between them.
func (c *Comm) groupOf(members []int) waits.ID {
	c.begun.mu.Lock()
	defer c.begun.mu.Unlock()
	if c.begun.shrinks == nil {
		c.begun.shrinks = map[string]int{}
	}
	set := fmt.Sprint(members)
	c.begun.shrinks[set]++
	sum := sha256.Sum256(fmt.Appendln(nil, c.table.ID, set, c.begun.shrinks[set]))
	return waits.ID(binary.LittleEndian.Uint64(sum[:]) | 1)
}
