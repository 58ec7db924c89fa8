package roll

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
)

// The limits of a roll call.
const (
	MaxCard = 4 << 10
	MaxSize = 1 << 20
)

// A Job tells the ranks that belong together from all others.
type Job struct {
	Label  string // The same on every host. It may be empty.
	Secret string // Likewise, and never shown.
	// Worker is set where the launcher restarts processes under the same label, and
	// then differs between processes. One that has been through a roll call meets only
	// others that have, which keeps the old workers from the new.
	Worker string
}

// A Desk says how the ranks find the hub. Making one does no I/O.
type Desk interface {
	// Host returns the name or address of rank 0's host, or "" if it is not known ahead.
	Host() string
	fmt.Stringer

	job() Job
	open(label string) venue
}

// A venue is a Desk in use by one rank for one call.
type venue interface {
	// listen fails with errTaken if rival says that another hub is there.
	listen(ctx context.Context, rival func() bool) (_ net.Listener, token string, _ error)
	// find returns where the hub may be, the likeliest first.
	find(ctx context.Context) (addresses []string, token string, _ error)
	close(ctx context.Context)
}

var errTaken = errors.New("the job has a hub already")

// veterans holds each Job with a Worker for which a call has succeeded.
var veterans sync.Map

func labelOf(job Job) string {
	_, veteran := veterans.Load(job)
	return fmt.Sprintln(job.Label, veteran)
}

// A caller is one rank in one call.
type caller struct {
	hello
	desk          Desk
	venue         venue
	label, secret string
}

// Call returns every rank's card, by rank, once all size ranks have called it. Calls of
// one job must not overlap. Errors have the classes of package rendezvous, or wrap
// context.Cause.
func Call(ctx context.Context, desk Desk, rank, size int, card []byte) ([][]byte, error) {
	switch {
	case size < 1 || size > MaxSize:
		return nil, fmt.Errorf("size %d is not between 1 and %d", size, MaxSize)
	case rank < 0 || rank >= size:
		return nil, fmt.Errorf("rank %d is not between 0 and %d", rank, size-1)
	case len(card) > MaxCard:
		return nil, fmt.Errorf("a card of %d bytes is over the limit of %d", len(card), MaxCard)
	case size == 1:
		return [][]byte{bytes.Clone(card)}, nil
	case desk == nil:
		return nil, errors.New("the ranks have nowhere to meet")
	}
	job := desk.job()
	c := &caller{hello: hello{rank, size, card}, desk: desk, label: labelOf(job), secret: job.Secret}
	c.venue = desk.open(c.label)
	defer c.venue.close(ctx)

	cards, err := c.meet(ctx)
	if err == nil && job.Worker != "" {
		veterans.Store(job, true)
	}
	return cards, err
}

func (c *caller) meet(ctx context.Context) ([][]byte, error) {
	if c.rank > 0 {
		return c.attend(ctx)
	}
	listener, token, err := c.venue.listen(ctx, func() bool { return c.hubAnswers(ctx) })
	switch {
	case errors.Is(err, errTaken):
		// The other hub then tells everyone.
		return c.attend(ctx)
	case err != nil:
		return nil, fmt.Errorf("opening the roll call at %v: %w", c.desk, err)
	}
	return c.host(ctx, listener, c.pass(token))
}

func (c *caller) pass(token string) pass {
	return pass{tag: digest("tag", c.label, token), key: digest("key", c.label, token, c.secret)}
}
