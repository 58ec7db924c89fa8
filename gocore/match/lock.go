package match

import (
	"time"

	"dfccl/gocore/fault"
	"dfccl/gocore/shm"
)

func (t *Table) tryLock(bucket *entry) bool { return bucket.lock.CompareAndSwap(0, uint32(t.Rank)+1) }

// contend takes a lock that another rank holds. That rank may be frozen or dead.
func (t *Table) contend(bucket *entry) error {
	const spins, yields = 200, 1200
	var since, asked time.Time
	for try := 0; ; try++ {
		// The dead first, since a rank may let go and then die.
		dead := t.Dead.Load()
		holder := int(bucket.lock.Load()) - 1
		switch {
		case holder < 0:
			if t.tryLock(bucket) {
				return nil
			}
		case try < spins:
			shm.Pause()
		case try < yields:
			shm.Yield()
		case since.IsZero():
			since = time.Now()
		case t.Failure() != nil:
			return t.Failure()
		case dead>>holder&1 != 0:
			return t.Fail(fault.New(fault.Peer, "%s died or exited in the middle of submitting an operation", t.Who(holder)))
		case time.Since(since) > t.Timeout:
			return t.Fail(fault.New(fault.Timeout, "%s timed out after %v: %s is not responding, in the middle of submitting an operation",
				t.Who(t.Rank), t.Timeout, t.Who(holder)))
		case t.Interrupt.Poll(&asked, time.Now()) != nil:
			return t.Fail(fault.New(fault.Interrupted, "%s was interrupted while it submitted an operation", t.Who(t.Rank)))
		default:
			time.Sleep(time.Millisecond)
		}
	}
}
