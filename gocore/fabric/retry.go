package fabric

import (
	"time"

	"dfccl/gocore/fault"
)

const (
	logEvery = 10 * time.Second

	// The longest pauses. Some plugins refuse a send until its receive is posted, so
	// that pause adds to a late receiver's latency.
	requestPause = 250 * time.Microsecond
	setupPause   = 20 * time.Millisecond
)

// A retry paces one run of transient failures. The zero value has seen none.
type retry struct{ since, next, logged time.Time }

func (r *retry) due() bool { return r.next.IsZero() || !time.Now().Before(r.next) }

// fail sets the time of the next try, or returns an error once patience has run out.
// A pause is a quarter of the time so far, which makes it grow exponentially.
func (r *retry) fail(c *Config, now time.Time, longest time.Duration, cause error) error {
	if r.since.IsZero() {
		r.since, r.logged = now, now
	}
	waited := now.Sub(r.since)
	if c.Patience > 0 && waited >= c.Patience {
		return fault.New(fault.Timeout, "gave up after %v: %v", c.Patience, cause)
	}
	if now.Sub(r.logged) >= logEvery {
		r.logged = now
		c.Log("still trying after %v: %v", waited.Round(time.Second), cause)
	}
	r.next = now.Add(min(waited/4, longest))
	return nil
}
