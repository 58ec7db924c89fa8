package roll

import (
	"context"
	"math/rand/v2"
	"time"
)

// A notYet is a failure that is worth another try.
type notYet struct{ error }

// A backoff's zero value is ready for use.
type backoff time.Duration

// next has jitter, since a launcher starts all ranks at once.
func (b *backoff) next() time.Duration {
	const first, slowest = 4 * time.Millisecond, time.Second
	d := min(max(time.Duration(*b)*3/2, first), slowest)
	*b = backoff(d)
	return d/2 + rand.N(d/2)
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
