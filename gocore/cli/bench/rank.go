package bench

import (
	"context"
	"fmt"
	"time"
	"unsafe"

	"dfccl/gocore/call"
	"dfccl/gocore/cli/buffer"
	"dfccl/gocore/comm"
	"dfccl/gocore/elem"
	"dfccl/gocore/plan"
	sizes "dfccl/gocore/size"
)

const (
	// A turn is long enough to hide its one stream synchronisation.
	turnTime           = 10 * time.Millisecond
	minCalls, maxCalls = 3, 10000
	// Peers map a buffer in the background after its first uses.
	mappingPause = 20 * time.Millisecond
	poison       = 0xff
)

// orders are all that a rank needs to know.
type orders struct {
	Options            Options
	Rank, Size, Device int
	Rendezvous         string // Empty in a launcher's job.
}

// A report has one of its fields set. Every rank makes the same ones.
type report struct {
	Joined *comm.Info `json:",omitempty"`
	Doing  string     `json:",omitempty"`
	Row    *row       `json:",omitempty"`
}

type rank struct {
	orders
	ctx    context.Context
	report func(report)

	comm          *comm.Comm
	device        *buffer.Device
	input, output *buffer.Buffer
	seed          uint64
}

// run leaves the communicator open if it fails, for the caller to abandon.
func (r *rank) run(getenv func(string) string) (err error) {
	r.comm, err = comm.Init(comm.Config{
		Rank: r.Rank, Size: r.Size, Device: r.Device, Rendezvous: r.Rendezvous,
		Interrupt: func() bool { return r.ctx.Err() != nil }, Getenv: getenv,
	})
	if err != nil {
		return err
	}
	all := trials(r.Options, r.Size)
	if err := r.allocate(largest(all)); err != nil {
		return err
	}
	r.report(report{Joined: new(r.comm.Info())})
	for i, t := range all {
		name := fmt.Sprintf("%s of %s", nameOf(t.kind), sizes.Format(t.size()))
		row, err := r.measure(t, fmt.Sprintf("%s (row %d of %d)", name, i+1, len(all)))
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		r.report(report{Row: &row})
	}
	return r.comm.Close()
}

func (r *rank) abandon() {
	if r.comm != nil {
		_ = r.comm.Abort()
		_ = r.comm.Close()
	}
}

// largest returns the size of buffer that serves all the trials.
func largest(all []trial) int {
	size := 1
	for _, t := range all {
		size = max(size, t.size())
	}
	return size
}

func (r *rank) allocate(size int) (err error) {
	if r.device, err = buffer.Open(r.Device); err != nil {
		return err
	}
	if r.input, err = r.device.New(size); err != nil {
		return err
	}
	r.output, err = r.device.New(size)
	return err
}

// measure checks the results twice, on different data: after the first call, and after the last.
func (r *rank) measure(t trial, name string) (row, error) {
	r.report(report{Doing: name + ", warming up"})
	wrongAtFirst, err := r.checked(t, func() error {
		_, err := r.turn(t, 1)
		return err
	})
	if err != nil {
		return row{}, err
	}
	var samples []float64
	wrongAtLast, err := r.checked(t, func() (err error) {
		samples, err = r.sample(t, name)
		return err
	})
	if err != nil {
		return row{}, err
	}
	wrong, err := r.combine(elem.Sum, float64(wrongAtFirst+wrongAtLast))
	return newRow(t, samples, int(wrong)), err
}

// checked runs calls on new data, and returns how many of this rank's values were then wrong.
func (r *rank) checked(t trial, calls func() error) (wrong int, _ error) {
	r.seed++
	d := t.generate(r.seed)
	in, out := t.bytes(r.Rank)
	d.fill(r.input.Bytes[:in], r.Rank)
	output := r.output.Bytes[:out]
	for i := range output {
		output[i] = poison
	}
	if err := r.input.Upload(in); err != nil {
		return 0, err
	}
	if err := r.output.Upload(out); err != nil {
		return 0, err
	}
	if err := calls(); err != nil {
		return 0, err
	}
	if err := r.output.Download(out); err != nil {
		return 0, err
	}
	return d.countWrong(output, r.Rank), nil
}

// sample returns the seconds per call in each timed turn.
func (r *rank) sample(t trial, name string) (samples []float64, _ error) {
	if _, err := r.turn(t, minCalls); err != nil {
		return nil, err
	}
	time.Sleep(mappingPause)
	seconds, err := r.turn(t, minCalls)
	for i := 0; err == nil && i < r.Options.Repetitions; i++ {
		r.report(report{Doing: fmt.Sprintf("%s, turn %d of %d", name, i+1, r.Options.Repetitions)})
		calls := r.Options.Iterations
		if calls == 0 {
			calls = int(min(max(turnTime.Seconds()/seconds, minCalls), maxCalls))
		}
		seconds, err = r.turn(t, calls)
		samples = append(samples, seconds)
	}
	return samples, err
}

// turn returns the slowest rank's seconds per call.
func (r *rank) turn(t trial, calls int) (float64, error) {
	batch := r.calls(t)
	ops := make([]comm.Op, len(batch))
	if _, err := r.combine(elem.Sum, 0); err != nil { // It starts the ranks together.
		return 0, err
	}
	began := time.Now()
	for range calls {
		for i := range ops {
			ops[i] = comm.Op{Comm: r.comm}
			ops[i].Task.Call = batch[i]
		}
		if err := comm.Run(ops); err != nil {
			return 0, err
		}
		if err := r.ctx.Err(); err != nil {
			return 0, err
		}
	}
	if err := r.device.Wait(); err != nil {
		return 0, err
	}
	return r.combine(elem.Max, time.Since(began).Seconds()/float64(calls))
}

func (r *rank) calls(t trial) []call.Call {
	c := call.Call{
		Kind: t.kind, Type: t.typ, Reduction: t.op, Count: uint64(t.count),
		Peer: root, Scale: float64(scale(r.Rank)), Input: r.input.At(0), Output: r.output.At(0),
	}
	r.device.Place(&c)
	if t.kind != plan.Send {
		return []call.Call{c}
	}
	send, receive := c, c
	send.Peer = (r.Rank + 1) % r.Size
	receive.Kind, receive.Peer = plan.Recv, (r.Rank+r.Size-1)%r.Size
	return []call.Call{send, receive}
}

// combine reduces one number over the ranks, on the host.
func (r *rank) combine(op elem.Op, value float64) (float64, error) {
	ops := []comm.Op{{Comm: r.comm}}
	ops[0].Task.Call = call.Call{
		Kind: plan.AllReduce, Type: elem.Float64, Reduction: op, Count: 1, Memory: call.Host,
		Stream: call.NoStream, Input: unsafe.Pointer(&value), Output: unsafe.Pointer(&value),
	}
	err := comm.Run(ops)
	return value, err
}
