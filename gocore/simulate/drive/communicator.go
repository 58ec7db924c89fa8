package drive

import (
	"errors"
	"time"
	"unsafe"

	"dfccl/gocore/arena"
	"dfccl/gocore/call"
	"dfccl/gocore/elem"
	"dfccl/gocore/host"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
	"dfccl/gocore/shm"
	"dfccl/gocore/simulate"
	"dfccl/gocore/task"
)

// These do not compile if the simulator's limits exceed a communicator's.
const _, _ uint = plan.MaxSeats - simulate.MaxGroupSize, arena.Slots - simulate.MaxCollectives

// Rows and places are indexed by slot, which is a hash of the key, so each key in use
// touches two pages of a seat's. So does each credit of each peer touch one.
func touchedBytes(size, keys int) int { return size * 4096 * (2*keys + arena.Credits*size) }

// libraries is by seat and size. They are costly and never change, so groups share them.
type libraries map[[2]int]*plan.Library

func (l libraries) of(seat, size int) *plan.Library {
	key := [2]int{seat, size}
	if l[key] == nil {
		l[key] = plan.NewLibrary(seat, size)
	}
	return l[key]
}

// communicator is every seat of one group.
type communicator struct {
	region    *shm.Region
	teams     []*host.Team
	libraries []*plan.Library
}

func openCommunicator(size int, shared libraries) (*communicator, error) {
	region, err := shm.Map(nil, match.Bytes(size)+uint64(size)*host.NewLayout(0, size).Bytes)
	if err != nil {
		return nil, err
	}
	c := &communicator{region: region}
	for seat := range size {
		table := match.Open(region, seat, size, time.Minute)
		c.teams = append(c.teams, host.NewSteppedTeam(table, host.NewLayout(seat, size), region.At(match.Bytes(size))))
		c.libraries = append(c.libraries, shared.of(seat, size))
	}
	return c, nil
}

func (c *communicator) close() {
	for _, team := range c.teams {
		team.Stop(errors.New("the simulation is over"))
	}
	c.region.Release()
}

type outcome interface {
	Ended() bool
	Err() error
}

// allReduce starts a sum in place.
func (c *communicator) allReduce(seat int, key string, value *int64) (outcome, error) {
	op := task.Task{Key: key, Input: unsafe.Pointer(value), Output: unsafe.Pointer(value)}
	op.Kind, op.Reduction, op.Type, op.Count, op.Memory = plan.AllReduce, elem.Sum, elem.Int64, 1, call.Host
	if err := op.Check(seat, len(c.teams)); err != nil {
		return nil, err
	}
	if err := op.Prepare(c.libraries[seat], c.teams[seat].Layout()); err != nil {
		return nil, err
	}
	return c.teams[seat].Submit(&op)
}

func (c *communicator) step(seat int) (moved bool) { return c.teams[seat].Step() }
