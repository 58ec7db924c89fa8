package comm

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"dfccl/gocore/call"
	"dfccl/gocore/fault"
)

// Opening is a communicator that may still be starting up. Any thread may use it.
type Opening struct {
	made      atomic.Pointer[Comm]
	done      chan struct{}
	err       error // Set before done is closed.
	cancel    context.CancelCauseFunc
	givenUp   atomic.Bool // By the program, which has no more interest in err.
	interrupt call.Interrupt

	mu   sync.Mutex // Keeps a name from being lost as start-up ends.
	name string
}

var errCancelled = fault.New(fault.Closed, "the communicator was aborted during its start-up")

// Opened wraps a communicator that has started.
func Opened(c *Comm) *Opening {
	o := &Opening{done: make(chan struct{}), cancel: func(error) {}}
	o.made.Store(c)
	close(o.done)
	return o
}

// Begin is Init that waits for no other rank.
func Begin(config Config) (*Opening, error) {
	f, err := newFounder(config)
	if err != nil {
		return nil, err
	}
	return begin(f.interrupt, func(ctx context.Context) (*Comm, error) { return f.found(ctx, nil) }), nil
}

// begin runs a start-up on a goroutine, which Abort ends.
func begin(interrupt call.Interrupt, start func(context.Context) (*Comm, error)) *Opening {
	ctx, cancel := context.WithCancelCause(context.Background())
	o := &Opening{done: make(chan struct{}), cancel: cancel, interrupt: interrupt}
	go func() {
		defer cancel(nil)
		c, err := start(ctx)
		o.mu.Lock()
		defer o.mu.Unlock()
		if c != nil && o.name != "" {
			err = c.SetName(o.name)
		}
		o.err = err
		o.made.Store(c)
		close(o.done)
	}()
	return o
}

func (o *Opening) ended() bool {
	select {
	case <-o.done:
		return true
	default:
		return false
	}
}

// spent reports whether start-up has ended, and left no failure to report.
func (o *Opening) spent() bool { return o.ended() && (o.err == nil || o.givenUp.Load()) }

func (o *Opening) giveUp() {
	o.givenUp.Store(true)
	o.cancel(errCancelled)
}

// Wait returns the communicator once it has started.
func (o *Opening) Wait() (*Comm, error) {
	if c := o.made.Load(); c != nil {
		return c, nil
	}
	for asked := time.Now(); ; {
		select {
		case <-o.done:
			return o.made.Load(), o.err
		case now := <-time.After(call.InterruptPeriod):
			if err := o.interrupt.Poll(&asked, now); err != nil {
				return nil, err
			}
		}
	}
}

// Check is Comm.Check, and counts start-up among what has been begun.
func (o *Opening) Check(wait bool) (settled bool, _ error) {
	if !wait && !o.ended() {
		return false, nil
	}
	c, err := o.Wait()
	if err != nil {
		return o.ended(), err
	}
	return c.Check(wait)
}

// SetName is Comm.SetName, which takes effect once the communicator has started.
func (o *Opening) SetName(name string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if c := o.made.Load(); c != nil {
		return c.SetName(name)
	}
	err := checkName(name)
	if err == nil {
		o.name = name
	}
	return err
}

// Abort is Comm.Abort, which first gives start-up up.
func (o *Opening) Abort() error { return o.end((*Comm).Abort) }

// Close is Comm.Close, which first gives start-up up.
func (o *Opening) Close() error { return o.end((*Comm).Close) }

func (o *Opening) end(how func(*Comm) error) error {
	o.giveUp()
	<-o.done
	if c := o.made.Load(); c != nil {
		return how(c)
	}
	return nil
}
