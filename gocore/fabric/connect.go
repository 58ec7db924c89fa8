package fabric

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"dfccl/gocore/fault"
	"dfccl/gocore/wire"
)

// Ample for whatever else the Fabric's thread is doing, unless the plugin is stuck.
const jobLimit = 10 * time.Second

var (
	errClosed  = fault.New(fault.Closed, "the network plugin's connection is closed")
	errStuck   = errors.New("the network plugin is stuck in an earlier call")
	errWaiting = errors.New("the peer has not yet connected through the network plugin")
)

// A pending is one end of a channel in the making. A goroutine of its own does the
// work, since a plugin's set-up can take long or wait for CUDA.
type pending struct {
	f       *Fabric
	sends   bool
	handle  handle
	legs    []leg
	setback error // the latest failure of connect

	cancel context.CancelFunc
	ready  chan *channel // unbuffered: a channel stays the goroutine's until Poll takes it
	failed chan struct{}
	err    error // set before failed is closed
}

// A leg is a rail in the making.
type leg struct {
	address        address
	listener, comm object
	connecting     bool
}

func (f *Fabric) limit() int {
	limit := largestPiece
	for _, d := range f.rails {
		limit = min(limit, d.limit)
	}
	return limit
}

// Listen implements [wire.Fabric]. It cannot wait, so it alone retries nothing.
func (f *Fabric) Listen() (wire.Pending, []byte, error) {
	if f.life.Err() != nil {
		return nil, nil, errClosed
	}
	p := &pending{f: f, handle: handle{hello: hello{limit: f.limit()}}}
	rand.Read(p.handle.token[:])
	ctx, cancel := context.WithTimeout(f.life, jobLimit)
	defer cancel()
	err := errStuck
	if !f.stuck() {
		f.run(ctx, func() { err = p.listen() })
	}
	if err != nil {
		return nil, nil, err
	}
	p.begin()
	return p, p.handle.encode(f.plugin.name), nil
}

func (p *pending) listen() error {
	for _, d := range p.f.rails {
		a := newAddress()
		listener, err := p.f.plugin.listen(d, a)
		p.legs = append(p.legs, leg{address: a, listener: listener})
		if err != nil {
			p.discard()
			return err
		}
		p.handle.addresses = append(p.handle.addresses, *a)
	}
	return nil
}

// Connect implements [wire.Fabric].
func (f *Fabric) Connect(encoded []byte) (wire.Pending, error) {
	if f.life.Err() != nil {
		return nil, errClosed
	}
	h, err := decodeHandle(encoded, f.plugin.name)
	if err != nil {
		return nil, err
	}
	h.limit = min(h.limit, f.limit())
	p := &pending{f: f, sends: true, handle: h}
	for range h.addresses {
		p.legs = append(p.legs, leg{address: newAddress()})
	}
	p.begin()
	return p, nil
}

func (p *pending) begin() {
	ctx, cancel := context.WithCancel(p.f.life)
	p.cancel, p.ready, p.failed = cancel, make(chan *channel), make(chan struct{})
	p.f.workers.Go(func() {
		defer cancel()
		if p.err = p.establish(ctx); p.err != nil {
			close(p.failed)
		}
	})
}

func (p *pending) Poll() (wire.Channel, error) {
	select {
	case c := <-p.ready:
		return c, nil
	case <-p.failed:
		return nil, p.err
	default:
		if p.f.stuck() {
			return nil, errStuck
		}
		return nil, nil
	}
}

func (p *pending) Close() { p.cancel() }

func (p *pending) establish(ctx context.Context) error {
	err := p.persist(ctx, func() (delay, err error) {
		if !p.f.run(ctx, func() { delay, err = p.advance() }) {
			return nil, errClosed
		}
		return delay, err
	})
	var c *channel
	if err == nil {
		c = p.f.newChannel(p.sends, p.legs)
	}
	p.f.run(context.Background(), p.discard)
	if err != nil {
		return err
	}
	if err = p.greet(ctx, c); err == nil {
		select {
		case p.ready <- c:
			return nil
		case <-ctx.Done():
			err = errClosed
		}
	}
	c.Close()
	return err
}

// persist repeats a step for as long as it gives a reason for delay.
func (p *pending) persist(ctx context.Context, step func() (delay, err error)) error {
	var r retry
	for {
		delay, err := step()
		if delay == nil || err != nil {
			return err
		}
		if err := r.fail(&p.f.config, time.Now(), setupPause, delay); err != nil {
			return err
		}
		select {
		case <-time.After(time.Until(r.next)):
		case <-ctx.Done():
			return errClosed
		}
	}
}

func (p *pending) advance() (delay, err error) {
	for i := range p.legs {
		l := &p.legs[i]
		switch {
		case l.comm != 0:
		case p.sends:
			// A failure leaves the address pointing at state that the plugin has freed.
			if !l.connecting {
				*l.address = p.handle.addresses[i]
			}
			l.comm, err = p.f.plugin.connect(p.f.rails[i%len(p.f.rails)], l.address)
			l.connecting = l.comm == 0 && err == nil
			if transient(err) {
				p.setback, err = err, nil
			}
		default:
			// A listener has such state too, and no way to start afresh.
			l.comm, err = p.f.plugin.accept(l.listener)
		}
		if err != nil {
			return nil, err
		}
		if l.comm == 0 {
			delay = cmp.Or(p.setback, errWaiting)
		}
	}
	return delay, nil
}

// discard frees whatever no channel has taken over.
func (p *pending) discard() {
	for _, l := range p.legs {
		if l.comm != 0 {
			p.f.warn(p.f.plugin.close(l.comm, p.sends))
		}
		if l.listener != 0 {
			p.f.warn(p.f.plugin.closeListener(l.listener))
		}
		if l.connecting {
			p.f.abandoned.Store(true)
		} else {
			freeAddress(l.address)
		}
	}
	p.legs = nil
}

func (p *pending) greet(ctx context.Context, c *channel) error {
	hellos := make([][]byte, len(c.rails))
	for i := range hellos {
		hellos[i] = p.handle.hello.encode()
		if !p.sends {
			clear(hellos[i])
		}
		c.Post(hellos[i])
	}
	left := len(hellos)
	err := p.persist(ctx, func() (delay, err error) {
		n, err := c.Poll()
		if left -= n; left > 0 {
			delay = errWaiting
		}
		return delay, err
	})
	if err != nil {
		return err
	}
	for _, b := range hellos {
		h := decodeHello(b)
		if !h.answers(p.handle.hello) {
			return errors.New("a stranger connected through the network plugin")
		}
		c.limit = h.limit
	}
	return nil
}
