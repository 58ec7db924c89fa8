package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	"dfccl/gocore/cli/crew"
	"dfccl/gocore/comm"
	"dfccl/gocore/cuda"
	"dfccl/gocore/rendezvous"
)

// Options are the demo's flags.
type Options struct {
	Ranks, Iterations int
	Device            string // auto, cpu or gpu.
}

// Check must pass before Run is called.
func (o Options) Check() error {
	switch {
	case o.Ranks < 1 || o.Ranks > rendezvous.MaxSize:
		return fmt.Errorf("--ranks is %d, and must be from 1 to %d", o.Ranks, rendezvous.MaxSize)
	case o.Iterations < 1:
		return fmt.Errorf("--iterations is %d, and must be at least 1", o.Iterations)
	case o.Device != "auto" && o.Device != "cpu" && o.Device != "gpu":
		return fmt.Errorf("--device is %q, and must be auto, cpu or gpu", o.Device)
	}
	return nil
}

// Run starts the ranks by a command that calls Rank. It tells out what happens, and
// progress how far a long pass has come.
func Run(ctx context.Context, o Options, command []string, out, progress io.Writer) error {
	n := &narrator{out: out, progress: progress, options: o, passes: []pass{{Title: "In disorder"}}}
	var noGPU error
	if o.Device != "cpu" {
		n.gpus, noGPU = cuda.Devices()
		n.gpus = n.gpus[:min(len(n.gpus), o.Ranks)]
	}
	if noGPU != nil && o.Device == "gpu" {
		return fmt.Errorf("there is no GPU to run on: %w", noGPU)
	}
	if len(n.gpus) > 0 {
		n.passes = append(n.passes, pass{Title: "With a device sync after every submission", Sync: true})
	}

	name, shuffled := "demo "+rand.Text(), shuffles(o.Ranks)
	all := make([]orders, o.Ranks)
	for rank := range all {
		all[rank] = orders{
			Rank: rank, Size: o.Ranks, Device: comm.DeviceNone, Rendezvous: name,
			Keys: shuffled[rank], Iterations: o.Iterations, Passes: n.passes,
		}
		if len(n.gpus) > 0 {
			all[rank].Device = n.gpus[rank%len(n.gpus)].Ordinal
		}
	}

	n.introduce(noGPU, shuffled)
	err := crew.Run(ctx, command, all, n.hear)
	if err != nil && ctx.Err() == nil && len(n.gpus) > 0 && n.joined == 0 {
		return fmt.Errorf("%w\n`dfccl doctor` examines the GPUs, and --device cpu does without them", err)
	}
	if err != nil {
		return err
	}
	if n.finished < len(n.passes) {
		return errors.New("a rank ended without reporting its result")
	}
	fmt.Fprintln(out, "Passed: no deadlock, and every value is exact.")
	return nil
}
