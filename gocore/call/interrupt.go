package call

import (
	"time"

	"dfccl/gocore/fault"
)

// InterruptPeriod is how often a blocked thread asks whether to stop.
const InterruptPeriod = 50 * time.Millisecond

// Interrupt says whether the user wants a blocked call to end. It must be asked on
// the thread that made the call. It may be nil.
type Interrupt func() bool

// Poll asks, if a period has passed since last, which starts as the zero time.
func (i Interrupt) Poll(last *time.Time, now time.Time) error {
	if last.IsZero() {
		*last = now
	}
	if i == nil || now.Sub(*last) < InterruptPeriod {
		return nil
	}
	*last = now
	if i() {
		return fault.New(fault.Interrupted, "the call was interrupted")
	}
	return nil
}
