package roll

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"dfccl/gocore/rendezvous"
)

const (
	// How long a doomed call stays open, so that later ranks learn the cause too.
	grace = time.Second
	// How long a rank that has failed spends on telling others, and on tidying up.
	lastWords = 200 * time.Millisecond
	// Past one for each absent rank and this many more, the oldest stray is dropped.
	spareStrays = 128
)

// A hub is rank 0's state. Only the goroutine of Call changes it.
type hub struct {
	*caller
	pass    pass
	cards   [][]byte // Nil for an absent rank.
	missing int
	strays  []*guest // Those that have not said hello, oldest first.
	members []*guest
	doom    error // The first reason why the call cannot succeed.
	clue    error

	events           chan func() // Run by the goroutine of Call, until over.
	roster           atomic.Pointer[string]
	verdict          [][]byte // The last frames. Set before over is closed.
	over             chan struct{}
	readers, writers sync.WaitGroup
}

// host lets members hear the outcome only after the listener has closed, so a rank
// that calls again at once cannot reach this call.
func (c *caller) host(ctx context.Context, listener net.Listener, p pass) ([][]byte, error) {
	h := &hub{
		caller: c, pass: p, cards: make([][]byte, c.size), missing: c.size - 1,
		events: make(chan func()), over: make(chan struct{}),
	}
	h.cards[0] = append([]byte{}, c.card...)
	h.announce()
	h.readers.Go(func() { h.accept(listener) })
	err := h.fill(ctx)
	_ = listener.Close()

	if err == nil {
		h.verdict = packCards(h.cards)
	} else {
		h.verdict = [][]byte{farewell(0, err)}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), lastWords)
		defer cancel()
	}
	unserved := h.deliver(ctx)
	switch {
	case err != nil:
		return nil, err
	case len(unserved) == 0:
		return h.cards, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("waiting for %s to take the cards: %w", nameRanks(unserved), context.Cause(ctx))
	default:
		return nil, faultf(rendezvous.ErrPeer, "%s hung up during the roll call", nameRanks(unserved))
	}
}

// fill admits ranks until none is absent.
func (h *hub) fill(ctx context.Context) error {
	var lull, graceOver <-chan time.Time
	for h.missing > 0 {
		select {
		case event := <-h.events:
			before := h.missing
			if event(); h.missing < before && lull == nil {
				// An announcement costs a write to each member.
				lull = time.After(10*time.Millisecond + time.Duration(h.size)*100*time.Microsecond)
			}
		case <-lull:
			lull = nil
			h.announce()
		case <-graceOver:
			return h.doom
		case <-ctx.Done():
			if h.doom != nil {
				return fmt.Errorf("%w; %w", h.doom, h.neverArrived(ctx, h.absent(), h.clue))
			}
			return h.neverArrived(ctx, h.absent(), h.clue)
		}
		if h.doom != nil && graceOver == nil {
			graceOver = time.After(grace)
		}
	}
	return h.doom
}

// post reports whether the event will run.
func (h *hub) post(event func()) bool {
	select {
	case h.events <- event:
		return true
	case <-h.over:
		return false
	}
}

func (h *hub) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			h.post(func() { h.stumble(err) })
			time.Sleep(5 * time.Millisecond)
		case !h.post(func() { h.receive(conn) }):
			_ = conn.Close()
		}
	}
}

// stumble passes over the errors that belong to one connection.
func (h *hub) stumble(err error) {
	switch {
	case !errors.Is(err, unix.EMFILE) && !errors.Is(err, unix.ENFILE):
		h.clue = err
	case len(h.strays) == 0:
		h.condemn(fmt.Errorf("the roll call needs a descriptor for each of %d ranks (see ulimit -n): %w", h.size, err))
	case time.Since(h.strays[0].came) > grace: // A younger one may be a member.
		h.drop(h.strays[0])
	}
}

func (h *hub) receive(conn net.Conn) {
	if len(h.strays) >= h.missing+spareStrays {
		h.drop(h.strays[0])
	}
	g := &guest{conn: conn, came: time.Now(), news: make(chan struct{}, 1)}
	h.strays = append(h.strays, g)
	h.readers.Go(func() { g.listen(h) })
}

// unlist reports whether g was still a stray.
func (h *hub) unlist(g *guest) bool {
	i := slices.Index(h.strays, g)
	if i >= 0 {
		h.strays = slices.Delete(h.strays, i, i+1)
	}
	return i >= 0
}

func (h *hub) drop(stray *guest) {
	h.unlist(stray)
	_ = stray.conn.Close()
}

// admit makes g a member even if its hello dooms the call, so that it is told why.
func (h *hub) admit(g *guest, said hello) {
	if !h.unlist(g) {
		return
	}
	switch {
	case said.size != h.size:
		h.condemn(faultf(rendezvous.ErrMismatch, "ranks disagree on the size: rank 0 has %d and rank %d has %d",
			h.size, said.rank, said.size))
	case h.cards[said.rank] != nil:
		h.condemn(faultf(rendezvous.ErrMismatch, "two processes claim rank %d at %v", said.rank, h.desk))
	default:
		h.cards[said.rank] = bytes.Clone(said.card)
		h.missing--
	}
	if len(h.members) >= 2*h.size+spareStrays {
		_ = g.conn.Close()
		return
	}
	g.rank, g.admitted = said.rank, true
	h.members = append(h.members, g)
	g.nudge()
	h.writers.Go(func() { g.inform(h) })
}

func (h *hub) condemn(err error) {
	if h.doom == nil {
		h.doom = err
	}
}

func (h *hub) absent() string {
	var ranks []int
	for rank, card := range h.cards {
		if card == nil {
			ranks = append(ranks, rank)
		}
	}
	return nameRanks(ranks)
}

// announce lets a member whose own context ends name the absent ranks.
func (h *hub) announce() {
	h.roster.Store(new(h.absent()))
	for _, g := range h.members {
		g.nudge()
	}
}

// deliver ends every goroutine and connection, and returns the ranks that did not get the verdict.
func (h *hub) deliver(ctx context.Context) (unserved []int) {
	hangUp := func(guests []*guest) {
		for _, g := range guests {
			_ = g.conn.Close()
		}
	}
	hangUp(h.strays)
	close(h.over)
	stop := context.AfterFunc(ctx, func() { hangUp(h.members) })
	h.writers.Wait()
	stop()
	hangUp(h.members)
	h.readers.Wait()
	for _, g := range h.members {
		if !g.served {
			unserved = append(unserved, g.rank)
		}
	}
	slices.Sort(unserved)
	return unserved
}
