package fabric

import (
	"errors"
	"slices"
)

// A region is long-lived memory, whose registrations outlast their transfers.
type region struct {
	memory        []byte
	onGPU         bool
	registrations map[*channel]*registration
}

// A registration is some memory as one channel's rails know it. Each rail registers
// it on first use.
//
// Keys are never shared between connections. regIsGlobal promises only that a range
// which is registered on one is quick to register on the next, and that is why a
// region is registered whole.
type registration struct {
	memory []byte
	onGPU  bool
	users  int
	keys   [maxRails]object
	known  [maxRails]bool
}

func overlap(a, b []byte) bool {
	return start(a) < start(b)+object(len(b)) && start(b) < start(a)+object(len(a))
}

func contains(outer, inner []byte) bool {
	return start(outer) <= start(inner) && start(inner)+object(len(inner)) <= start(outer)+object(len(outer))
}

// Keep announces memory that stays mapped until it is dropped. A GPU region is never
// read or written here, and a buffer outside every region is taken for host memory.
func (f *Fabric) Keep(memory []byte, onGPU bool) error {
	if onGPU && !f.TakesGPU() {
		return errors.New("the network plugin does not take GPU memory")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.regions = append(f.regions, &region{memory, onGPU, map[*channel]*registration{}})
	return nil
}

// Drop undoes Keep. The memory may be unmapped once no transfer is using it.
func (f *Fabric) Drop(memory []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.IndexFunc(f.regions, func(r *region) bool {
		return start(r.memory) == start(memory) && len(r.memory) == len(memory)
	})
	if i < 0 {
		return
	}
	for c, r := range f.regions[i].registrations {
		c.release(r)
	}
	f.regions = slices.Delete(f.regions, i, i+1)
}

// kept returns a share in the registration of the region that holds data, or nil.
func (c *channel) kept(data []byte) (_ *registration, err error) {
	for _, region := range c.f.regions {
		if contains(region.memory, data) {
			r := region.registrations[c]
			if r == nil {
				r = &registration{memory: region.memory, onGPU: region.onGPU, users: 1}
				region.registrations[c] = r
			}
			r.users++
			return r, nil
		}
		if region.onGPU && overlap(region.memory, data) {
			err = errors.New("a buffer lies partly outside its region of GPU memory")
		}
	}
	return nil, err
}

func (c *channel) key(r *registration, rail int) (_ object, err error) {
	if !r.known[rail] {
		r.keys[rail], err = c.f.plugin.register(c.rails[rail].comm, r.memory, r.onGPU)
		r.known[rail] = err == nil
	}
	return r.keys[rail], err
}

func (c *channel) release(r *registration) {
	if r == nil {
		return
	}
	if r.users--; r.users > 0 {
		return
	}
	for i := range c.rails {
		if r.known[i] {
			c.f.warn(c.f.plugin.deregister(c.rails[i].comm, r.keys[i]))
		}
	}
}

// A small buffer outside the regions is copied through a slot, which is quicker than
// registering it.
const (
	slotBytes = 8 << 10
	slots     = 16
)

// place decides how a buffer outside the regions travels. It is false while no slot is free.
func (c *channel) place(p *post) bool {
	if len(p.data) > slotBytes {
		p.registration = &registration{memory: p.data, users: 1}
		p.private = true
		return true
	}
	if c.slotsTaken-c.slotsFreed == slots {
		return false
	}
	c.bounce.users++
	c.divert(p, c.bounce, c.slotsTaken%slots*slotBytes)
	c.slotsTaken++
	return true
}

// divert makes a buffer travel through other memory.
func (c *channel) divert(p *post, through *registration, offset int) {
	p.registration, p.carrier, p.private = through, through.memory[offset:][:len(p.data)], false
	if c.sends {
		copy(p.carrier, p.data)
	}
}

// settle runs before a buffer is reported finished, after which it may be unmapped.
func (c *channel) settle(p *post) {
	if !c.sends && start(p.carrier) != start(p.data) {
		copy(p.data, p.carrier)
	}
	if p.registration == c.bounce {
		c.slotsFreed++
	}
	c.release(p.registration)
}
