package fabric

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	largestPiece   = 1 << 30  // a plugin reports sizes as int
	smallestStripe = 64 << 10 // less is not worth a request of its own
)

var errBusy = errors.New("the network plugin takes no request")

type channel struct {
	f     *Fabric
	sends bool
	limit int // on a piece, the same at both ends
	rails []rail
	turn  int // the rail of the next piece

	// Posts are numbered, and posts[0] is number base.
	posts                 []post
	base, oldest, issuing int

	bounce                 *registration
	slotsTaken, slotsFreed int

	retry retry
	err   error // for good
}

type post struct {
	data         []byte
	carrier      []byte // what the plugin sees: data, or a copy
	registration *registration
	private      bool // data itself is registered, for this post alone
	issued, done int  // bytes
}

type rail struct {
	comm         object
	pieces       [window]piece // a ring
	issued, done int
}

type piece struct {
	post            int
	data            []byte
	transfer, flush object
}

// newChannel takes the connections out of legs.
func (f *Fabric) newChannel(sends bool, legs []leg) *channel {
	c := &channel{f: f, sends: sends, limit: helloBytes, rails: make([]rail, len(legs)),
		bounce: &registration{memory: make([]byte, slots*slotBytes), users: 1}}
	for i := range legs {
		c.rails[i].comm, legs[i].comm = legs[i].comm, 0
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.channels[c] = struct{}{}
	return c
}

func (c *channel) post(number int) *post { return &c.posts[number-c.base] }

// next returns the first piece of p that is not yet issued. Its size depends only on
// what both ends know.
func (c *channel) next(p *post) []byte {
	const page = 4096
	stripe := (len(p.data)/len(c.rails) + page) &^ (page - 1)
	rest := p.carrier[p.issued:]
	return rest[:min(len(rest), c.limit, max(stripe, smallestStripe))]
}

func (c *channel) Post(data []byte) {
	c.f.mu.Lock()
	defer c.f.mu.Unlock()
	if c.err != nil {
		return
	}
	p := post{data: data, carrier: data}
	if len(data) > 0 {
		if p.registration, c.err = c.kept(data); c.err != nil {
			return
		}
	}
	c.posts = append(c.posts, p)
	c.err = c.issue()
}

func (c *channel) Poll() (finished int, err error) {
	c.f.mu.Lock()
	defer c.f.mu.Unlock()
	for i := 0; i < len(c.rails) && c.err == nil; i++ {
		c.err = c.reap(i)
	}
	finished = c.retire()
	if c.err == nil {
		c.err = c.issue()
	}
	return finished, c.err
}

// issue hands pieces to the plugin, strictly in order, until one has to wait.
func (c *channel) issue() error {
	for c.issuing < c.base+len(c.posts) {
		p, r := c.post(c.issuing), &c.rails[c.turn]
		if p.issued == len(p.data) {
			c.issuing++
			continue
		}
		if r.issued-r.done == window || !c.retry.due() || p.registration == nil && !c.place(p) {
			return nil
		}
		key, err := c.key(p.registration, c.turn)
		switch {
		case err == nil:
		case p.private && p.issued == 0:
			// A NIC refuses some memory, such as a read-only mapping.
			c.divert(p, &registration{memory: make([]byte, len(p.data)), users: 1}, 0)
			continue
		case transient(err):
			return c.retry.fail(&c.f.config, time.Now(), setupPause, err)
		default:
			return err
		}
		data := c.next(p)
		request, err := c.f.plugin.transfer(r.comm, c.sends, data, key)
		switch {
		case err != nil: // Final, since the piece may have taken its place in the order.
			return err
		case request == 0 && r.issued > r.done: // It may be waiting for the peer.
			return nil
		case request == 0:
			return c.retry.fail(&c.f.config, time.Now(), requestPause, errBusy)
		}
		r.pieces[r.issued%window] = piece{post: c.issuing, data: data, transfer: request}
		r.issued++
		p.issued += len(data)
		c.turn, c.retry = (c.turn+1)%len(c.rails), retry{}
	}
	return nil
}

func (c *channel) reap(rail int) error {
	for r := &c.rails[rail]; r.done < r.issued; r.done++ {
		piece := &r.pieces[r.done%window]
		if done, err := c.test(rail, piece); !done || err != nil {
			return err
		}
		c.post(piece.post).done += len(piece.data)
		piece.data = nil
	}
	return nil
}

func (c *channel) test(rail int, piece *piece) (bool, error) {
	plugin, comm := c.f.plugin, c.rails[rail].comm
	if piece.flush == 0 {
		done, size, err := plugin.test(piece.transfer)
		if !done || err != nil || c.sends {
			return done, err
		}
		if size != len(piece.data) {
			return false, fmt.Errorf("the network plugin delivered %d bytes in place of %d", size, len(piece.data))
		}
		// The NIC's writes may still be on their way to the GPU.
		if r := c.post(piece.post).registration; r.onGPU {
			if piece.flush, err = plugin.flush(comm, piece.data, r.keys[rail]); err != nil {
				return false, err
			}
		}
	}
	if piece.flush != 0 {
		if done, _, err := plugin.test(piece.flush); !done || err != nil {
			return false, err
		}
	}
	return true, plugin.consumed(comm, piece.transfer)
}

func (c *channel) retire() (finished int) {
	for ; c.oldest < c.issuing; c.oldest++ {
		p := c.post(c.oldest)
		if p.done < len(p.data) {
			break
		}
		c.settle(p)
		*p = post{}
		finished++
	}
	if spent := c.oldest - c.base; spent > len(c.posts)/2 {
		c.posts, c.base = slices.Delete(c.posts, 0, spent), c.oldest
	}
	return finished
}

// Close waits only if the plugin still has requests, which nothing but closing cancels.
func (c *channel) Close() {
	c.f.mu.Lock()
	busy := slices.ContainsFunc(c.rails, func(r rail) bool { return r.done < r.issued })
	done := c.shut()
	c.f.mu.Unlock()
	if busy && done != nil {
		c.f.awaitClosing(done)
	}
}

// shut returns nil the second time.
func (c *channel) shut() <-chan struct{} {
	f := c.f
	if _, open := f.channels[c]; !open {
		return nil
	}
	delete(f.channels, c)
	// Deregistering takes a live connection, so it comes first.
	for _, p := range c.posts {
		c.release(p.registration)
	}
	for _, region := range f.regions {
		c.release(region.registrations[c])
		delete(region.registrations, c)
	}
	c.release(c.bounce)
	c.posts, c.base, c.issuing, c.err = nil, c.oldest, c.oldest, errClosed

	done := make(chan struct{})
	f.workers.Go(func() {
		defer close(done)
		f.run(context.Background(), func() {
			for i := range c.rails { // Their pieces keep our own buffers alive until now.
				f.warn(f.plugin.close(c.rails[i].comm, c.sends))
			}
		})
	})
	return done
}
