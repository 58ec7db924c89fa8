package host

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"dfccl/gocore/arena"
	"dfccl/gocore/call"
	"dfccl/gocore/elem"
	"dfccl/gocore/match"
	"dfccl/gocore/plan"
	"dfccl/gocore/shm"
	"dfccl/gocore/task"
)

// Counts of int32 for the eager pass, and for several rounds of the staged one.
const small, large = 4, 150_000

// A rig is teams that move only when the test polls them, so that it picks the schedule.
type rig struct {
	t         *testing.T
	teams     []*Team
	libraries []*plan.Library
}

func newRig(t *testing.T, size int) *rig {
	region, err := shm.Map(nil, match.Bytes(size)+uint64(size)*NewLayout(0, size).Bytes)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(region.Release)
	r := &rig{t: t}
	for rank := range size {
		team := NewSteppedTeam(match.Open(region, rank, size, time.Minute), NewLayout(rank, size), region.At(match.Bytes(size)))
		t.Cleanup(func() { team.Stop(errors.New("the test is over")); team.Join() })
		r.teams, r.libraries = append(r.teams, team), append(r.libraries, plan.NewLibrary(rank, size))
	}
	return r
}

// submit starts an operation on a new buffer that is full of value.
func (r *rig) submit(rank int, c call.Call, count int, value int32) (*Job, []int32) {
	r.t.Helper()
	buffer := slices.Repeat([]int32{value}, count)
	return r.start(rank, c, buffer, buffer), buffer
}

func (r *rig) start(rank int, c call.Call, input, output []int32) *Job {
	r.t.Helper()
	team := r.teams[rank]
	c.Type, c.Count, c.Input, c.Output = elem.Int32, uint64(len(input)), unsafe.Pointer(&input[0]), unsafe.Pointer(&output[0])
	op := task.Task{Call: c}
	if err := errors.Join(op.Check(rank, len(r.teams)), op.Prepare(r.libraries[rank], team.Layout())); err != nil {
		r.t.Fatal(err)
	}
	j, err := team.Submit(&op)
	if err != nil {
		r.t.Fatal(err)
	}
	return j
}

// settle polls until nothing moves, and calls observe after each poll.
func (r *rig) settle(observe func()) {
	for quiet := 0; quiet < 2; quiet++ {
		for _, team := range r.teams {
			if team.Step() {
				quiet = 0
			}
			observe()
		}
	}
}

func (r *rig) expect(j *Job, buffer []int32, value int32) {
	r.t.Helper()
	if !j.Ended() || j.Err() != nil || buffer[0] != value || buffer[len(buffer)/2] != value || buffer[len(buffer)-1] != value {
		r.t.Fatalf("%s: ended %t with %v and %d, want %d", j.task.Signature, j.Ended(), j.Err(), buffer[0], value)
	}
}

func end(kind plan.Kind, peer int, tag int64) call.Call {
	return call.Call{Kind: kind, Peer: peer, Tag: tag}
}

// endings returns the indices of jobs in the order that they end.
func (r *rig) endings(jobs []*Job) (order []int) {
	r.settle(func() {
		for i, j := range jobs {
			if j.Ended() && !slices.Contains(order, i) {
				order = append(order, i)
			}
		}
	})
	return order
}

func TestTurnsGoByPriorityAndThenAge(t *testing.T) {
	r := newRig(t, 2)
	var jobs []*Job
	for i, priority := range []int8{0, -128, 5, 127, 5, -1} {
		c := call.Call{Key: fmt.Sprint(i), Priority: priority}
		r.submit(0, c, large, 1)
		j, _ := r.submit(1, c, large, 1)
		jobs = append(jobs, j)
	}
	if got, want := r.endings(jobs), []int{3, 2, 4, 0, 5, 1}; !slices.Equal(got, want) {
		t.Errorf("they ended in the order %v, want %v", got, want)
	}
}

func TestShortJobOvertakesARunningOneUnlessLessUrgent(t *testing.T) {
	for priority, want := range map[int8][]int{1: {1, 0}, 0: {1, 0}, -1: {0, 1}} {
		r := newRig(t, 1)
		long, _ := r.submit(0, call.Call{}, 4*large, 1)
		for long.iteration == 0 {
			r.teams[0].poll(nil)
		}
		short, _ := r.submit(0, call.Call{Priority: priority}, small, 1)
		if got := r.endings([]*Job{long, short}); !slices.Equal(got, want) {
			t.Errorf("with priority %d they ended in the order %v, want %v", priority, got, want)
		}
	}
}

func TestUnmatchedJobsHoldNothingUp(t *testing.T) {
	r := newRig(t, 2)
	for i := range 2 * arena.PairCredits {
		r.submit(0, call.Call{Key: fmt.Sprint(i), Priority: 127}, small, 0)
		r.submit(0, end(plan.Send, 1, 1), small, 0)
	}
	mine, sum := r.submit(0, call.Call{}, small, 1)
	r.submit(1, call.Call{}, small, 2)
	r.submit(0, end(plan.Send, 1, 2), small, 7)
	theirs, received := r.submit(1, end(plan.Recv, 0, 2), small, 0)
	r.settle(func() {})
	r.expect(mine, sum, 3)
	r.expect(theirs, received, 7)
}

func TestCountersWrap(t *testing.T) {
	r := newRig(t, 2)
	const use, turn = arena.UseMask - 2, arena.PayloadMask - 2
	for rank, team := range r.teams {
		at := func(offset uint32) unsafe.Pointer {
			return unsafe.Add(team.arenas, uint64(rank)*team.layout.Bytes+uint64(offset))
		}
		for _, route := range []*arena.Route{team.layout.Route(plan.AllReduce, 0), team.layout.Route(plan.Send, 1-rank)} {
			team.counters[route.Turn/4], team.counters[route.Uses/4] = turn, use
			for seat := range uint32(2) {
				(*atomic.Uint64)(at(route.Freed + 8*seat)).Store(turn)
				(*atomic.Uint32)(at(route.Acks + 4*seat)).Store(use)
			}
		}
	}
	for i := range int32(6) {
		for _, count := range []int{small, large} {
			mine, sum := r.submit(0, call.Call{}, count, i)
			r.submit(1, call.Call{}, count, 10)
			send, _ := r.submit(0, end(plan.Send, 1, 0), count, i)
			theirs, received := r.submit(1, end(plan.Recv, 0, 0), count, -1)
			r.settle(func() {})
			r.expect(mine, sum, i+10)
			r.expect(theirs, received, i)
			// The first credit is free again each time, on both sides of the wrap.
			if want := uint32(use+1+i) & arena.UseMask; count == small && (mine.headers[0] != want || send.headers[0] != want) {
				t.Fatalf("the headers are %#x and %#x, want %#x", mine.headers[0], send.headers[0], want)
			}
			if want := uint64(turn + 1 + i); count == large && (mine.turn != want || theirs.turn != want) {
				t.Fatalf("the turns are %#x and %#x, want %#x", mine.turn, theirs.turn, want)
			}
		}
	}
}

// A team here sleeps as work does, but with no time limit to make up for a lost wake-up.
func TestNoWakeUpIsLost(t *testing.T) {
	const size, operations = 3, 30
	for seed := range uint64(20) {
		r, random := newRig(t, size), rand.New(rand.NewPCG(seed, 0))
		var submissions [size][]func()
		var checks []func()
		add := func(rank int, c call.Call, count int, value, want int32) {
			submissions[rank] = slices.Insert(submissions[rank], random.IntN(len(submissions[rank])+1), func() {
				j, buffer := r.submit(rank, c, count, value)
				checks = append(checks, func() { r.expect(j, buffer, want) })
			})
		}
		for i := range int32(operations) {
			count := []int{small, small, small, 5000, 5000, large}[random.IntN(6)]
			if from, to := random.IntN(size), random.IntN(size); random.IntN(2) == 0 {
				add(from, end(plan.Send, to, int64(i)), count, i, i)
				add(to, end(plan.Recv, from, int64(i)), count, -1, i)
				continue
			}
			for rank := range size {
				add(rank, call.Call{Key: fmt.Sprint(i), Priority: int8(random.IntN(2))}, count, i, size*i)
			}
		}
		var tokens [size]uint32 // Of the teams that are asleep.
		for busy := true; busy; {
			busy = false
			for _, rank := range random.Perm(size) {
				team := r.teams[rank]
				awake := tokens[rank] != team.bell.Listen()
				busy = busy || awake || len(submissions[rank]) > 0
				if left := submissions[rank]; len(left) > 0 && random.IntN(3) == 0 {
					left[0]()
					submissions[rank] = left[1:]
				} else if awake && random.IntN(2) == 0 {
					if tokens[rank] = team.bell.Listen(); team.poll(nil) {
						tokens[rank] = 0
					}
				}
			}
		}
		for _, check := range checks {
			check()
		}
	}
}
