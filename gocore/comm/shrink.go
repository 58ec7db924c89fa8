package comm

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"dfccl/gocore/fault"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
	"dfccl/gocore/task"
)

// Recovery is where a shrunk communicator's ranks stand. It is a dfccl_recovery.
type Recovery struct {
	Survivors task.Ranks // Of the old communicator.
	// Submitted counts this rank's collectives without a key, and Completed the leading ones that
	// every survivor finished. The second of each counts those that an in-order communicator had on the GPU.
	Submitted, Completed [2]uint64
	// Last names the latest collective that every survivor finished, if the timeline still has it.
	Last string
}

const shrinkPoll = 2 * time.Millisecond

// Shrink aborts and closes the communicator, and forms a new one of the ranks that also call it.
//
// The survivors go through rounds. Each settles who takes part, and then whether all of those
// got the new communicator. A death in between spoils the round, and the rest try again.
func (c *Comm) Shrink() (*Comm, Recovery, error) {
	if c.closed.Load() || !c.hold() {
		return nil, Recovery{}, ErrClosed
	}
	defer c.release()
	if c.roster != nil {
		return nil, Recovery{}, fault.New(fault.Limit, "a communicator that spans hosts cannot shrink; close it, and open one of the survivors")
	}
	if c.shrinking.Swap(true) {
		return nil, Recovery{}, ErrClosed
	}
	// To peers, closing also says that this rank has given up on the rounds.
	defer c.Close() // It reports only the failure that the program is recovering from.
	c.releaseStreams()
	c.abort(c.givingUp("shrank"))
	if c.gpu != nil {
		c.gpu.LetGo()
	}
	var recovery Recovery
	recovery.Submitted, c.table.Survivor(c.place.Rank).Completed = c.table.Progress()

	for number := range plan.MaxSeats {
		r := round{Comm: c, Round: c.table.Round(number), number: uint64(number)}
		if err := r.gather(); err != nil {
			return nil, recovery, err
		}
		if child, err := r.form(); child != nil || err != nil {
			r.account(&recovery)
			return child, recovery, err
		}
	}
	return nil, recovery, fault.New(fault.Peer, "the survivors failed %d times to form a communicator", plan.MaxSeats)
}

// givingUp returns the failure for what this rank did to the communicator. It passes on an earlier
// failure of any of the process's groups, which peers would otherwise never hear of.
func (c *Comm) givingUp(did string) error {
	return fault.New(fault.Closed, "%s %s the communicator%s", c.table.Call(c.place.Rank), did, c.process.prelude())
}

type round struct {
	*Comm
	*match.Round
	number uint64
}

func (r round) members() task.Ranks { return task.Ranks(r.Members.Load()) }

// standings returns the ranks that have reached a stage of the round, and those that have gone.
func (r round) standings(stage uint64) (there, gone, frozen task.Ranks) {
	r.process.mu.Lock()
	defer r.process.mu.Unlock()
	r.process.findDeaths()
	for rank, known := range r.peers {
		if r.table.Survivor(rank).Stage.Load() >= 2*r.number+stage {
			there |= 1 << rank
		}
		if known.board.Silent(time.Now()) >= r.table.Timeout {
			frozen |= 1 << rank
		}
	}
	return there, r.dead | r.left, frozen
}

// await polls until a word is settled. propose returns a value for it, or 0 if it is too early to.
func (r round) await(word *atomic.Uint64, propose func(late bool) uint64) error {
	var asked time.Time
	for began := time.Now(); ; time.Sleep(shrinkPoll) {
		if word.CompareAndSwap(0, propose(time.Since(began) >= r.table.Timeout)); word.Load() != 0 {
			return nil
		}
		if err := r.interrupt.Poll(&asked, time.Now()); err != nil {
			return err
		}
	}
}

// gather settles the members. A live rank has until the timeout to come.
func (r round) gather() error {
	expected := task.Ranks(1)<<r.place.Size - 1
	if r.number > 0 {
		expected = task.Ranks(r.table.Round(int(r.number) - 1).Members.Load())
	}
	r.table.Survivor(r.place.Rank).Stage.Store(2*r.number + 1)
	err := r.await(&r.Members, func(late bool) uint64 {
		there, gone, frozen := r.standings(1)
		if !late && expected&^there&^gone&^frozen != 0 {
			return 0
		}
		return uint64(expected&there&^gone&^frozen | 1<<r.place.Rank)
	})
	if err == nil && !r.members().Has(r.place.Rank) {
		err = fault.New(fault.Timeout, "%s came too late: ranks %v have shrunk the communicator without it",
			r.table.Who(r.place.Rank), slices.Collect(r.members().All()))
	}
	return err
}

// form returns no communicator and no error if the round is spoilt.
func (r round) form() (*Comm, error) {
	members := slices.Collect(r.members().All())
	f := r.founder
	f.place.Rank, f.place.Size = slices.Index(members, r.place.Rank), len(members)
	f.place.Address.Name, f.name = fmt.Sprintf("shrink %x %d", r.table.ID, r.number), r.table.Name()
	propose := func(late bool) uint64 {
		switch there, gone, frozen := r.standings(2); {
		case r.members()&^there == 0:
			return match.Formed
		case late || r.members()&^there&(gone|frozen) != 0:
			return match.Spoilt
		}
		return 0
	}

	// The meeting cannot tell that a rank which has not arrived has died.
	ctx, cancel := context.WithCancelCause(context.Background())
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		for ; ctx.Err() == nil; time.Sleep(shrinkPoll) {
			if r.Outcome.Load() == match.Spoilt || propose(false) == match.Spoilt {
				cancel(fault.New(fault.Peer, "a survivor has gone"))
			}
		}
	}()
	child, err := f.found(ctx, f.interrupt)
	cancel(nil)
	<-watched

	if err == nil {
		me := r.table.Survivor(r.place.Rank)
		me.Last[copy(me.Last[:len(me.Last)-1], r.last())] = 0
		me.Stage.Store(2*r.number + 2)
		err = r.await(&r.Outcome, propose)
	}
	if r.Outcome.CompareAndSwap(0, match.Spoilt); r.Outcome.Load() == match.Formed && err == nil {
		return child, nil
	}
	if child != nil {
		_ = child.Close() // It has no operations.
	}
	if code := fault.CodeOf(err); code == fault.Peer || code == fault.Timeout {
		err = nil
	}
	return nil, err
}

// last names the latest of this rank's collectives that every member has finished.
func (r round) last() string {
	for _, record := range slices.Backward(r.process.board.Ring().Recent()) {
		if uint64(record.Group) != r.table.ID || int(record.Rank) != r.place.Rank || record.Signature.Kind.Paired() ||
			record.Signature.Captured || record.SlotTag == 0 {
			continue
		}
		finished := true
		for rank := range r.members().All() {
			finished = finished && r.table.Place(record.Slot, rank).Reached(record.SlotTag, match.Done)
		}
		if finished {
			return record.Call().Name(r.place.Rank)
		}
	}
	return ""
}

// account gives every member the same answer.
func (r round) account(recovery *Recovery) {
	recovery.Survivors = r.members()
	for i, rank := range slices.Collect(r.members().All()) {
		survivor := r.table.Survivor(rank)
		if i == 0 {
			last, _, _ := bytes.Cut(survivor.Last[:], []byte{0})
			recovery.Completed, recovery.Last = survivor.Completed, string(last)
		}
		for sequence, completed := range survivor.Completed {
			recovery.Completed[sequence] = min(recovery.Completed[sequence], completed)
		}
	}
}
