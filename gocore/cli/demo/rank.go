package demo

import (
	"fmt"
	"strings"
	"time"

	"dfccl/gocore/call"
	"dfccl/gocore/cli/crew"
	"dfccl/gocore/comm"
	"dfccl/gocore/plan"
)

type orders struct {
	Rank, Size, Device int
	Rendezvous         string
	Keys               string // In the order to submit them.
	Iterations         int
	Passes             []pass
}

// A pass is one run through all the iterations.
type pass struct {
	Title string
	Sync  bool
}

// A report has one of its fields set.
type report struct {
	Joined     *comm.Info `json:",omitempty"`
	Iterations int        `json:",omitempty"` // Finished in the current pass.
	Result     *result    `json:",omitempty"`
}

type result struct {
	Pass                     int
	Checked                  uint64
	Time                     time.Duration
	Preemptions, DaemonExits uint64
}

type rank struct {
	*crew.Rank[orders, report]
	comm    *comm.Comm
	buffers *buffers
}

// Rank is the body of a process that Run started. It leaves failures for Run to tell.
func Rank(getenv func(string) string) error {
	link, err := crew.Serve[orders, report]()
	if err != nil {
		return err
	}
	r := rank{Rank: link}
	if err := r.run(getenv); err != nil {
		r.Fail(err)
		if r.comm != nil {
			_ = r.comm.Abort()
			_ = r.comm.Close()
		}
	}
	return nil
}

func (r *rank) run(getenv func(string) string) (err error) {
	o := r.Orders
	r.comm, err = comm.Init(comm.Config{
		Rank: o.Rank, Size: o.Size, Device: o.Device, Rendezvous: o.Rendezvous,
		Interrupt: func() bool { return r.Context.Err() != nil },
		// A launcher's variables describe some job around the demo.
		Getenv: func(name string) string {
			if strings.HasPrefix(name, "DFCCL_") {
				return getenv(name)
			}
			return ""
		},
	})
	if err != nil {
		return err
	}
	if r.buffers, err = newBuffers(o.Device); err != nil {
		return err
	}
	r.Report(report{Joined: new(r.comm.Info())})
	for index := range o.Passes {
		if err := r.runPass(index); err != nil {
			return err
		}
	}
	return r.comm.Close()
}

func (r *rank) runPass(index int) error {
	// It keeps a slow start out of the time.
	barrier := comm.Op{Comm: r.comm}
	barrier.Task.Kind, barrier.Task.Memory = plan.Barrier, call.Host
	if err := comm.Run([]comm.Op{barrier}); err != nil {
		return err
	}
	o, before, began := r.Orders, r.comm.Info(), time.Now()
	total := result{Pass: index}
	for i := range o.Iterations {
		checked, err := r.iterate(index*o.Iterations+i, o.Passes[index].Sync)
		if err != nil {
			return fmt.Errorf("iteration %d: %w", i+1, err)
		}
		total.Checked += uint64(checked)
		if o.Rank == 0 {
			r.Report(report{Iterations: i + 1})
		}
	}
	after := r.comm.Info()
	total.Time = time.Since(began)
	total.Preemptions, total.DaemonExits = after.Preemptions-before.Preemptions, after.DaemonExits-before.DaemonExits
	r.Report(report{Result: &total})
	return nil
}

func (r *rank) iterate(round int, sync bool) (checked int, _ error) {
	if err := r.Context.Err(); err != nil {
		return 0, err
	}
	b := r.buffers
	fill(values(b.input), r.Orders.Rank, round)
	if err := b.input.Upload(len(b.input.Bytes)); err != nil {
		return 0, err
	}
	ops := make([]comm.Op, len(r.Orders.Keys))
	for i, key := range r.Orders.Keys {
		ops[i].Comm, ops[i].Async, ops[i].Task.Call = r.comm, true, b.allReduce(strings.IndexRune(keys, key))
		err := comm.Run(ops[i : i+1])
		if err == nil && sync {
			err = b.device.Context.Sync()
		}
		if err != nil {
			return 0, err
		}
	}
	// The thread waits and not the stream, which leaves all the work to the daemon.
	for i := range ops {
		if err := ops[i].Work.Wait(call.NoStream); err != nil {
			return 0, err
		}
	}
	if err := b.output.Download(len(b.output.Bytes)); err != nil {
		return 0, err
	}
	return check(values(b.output), r.Orders.Size, round)
}
