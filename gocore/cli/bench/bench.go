package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sys/unix"

	"dfccl/gocore/cli/crew"
	"dfccl/gocore/comm"
	"dfccl/gocore/cuda"
	"dfccl/gocore/launcher"
	sizes "dfccl/gocore/size"
)

// ErrWrong means that the output has told of wrong values.
var ErrWrong = errors.New("some values are wrong")

// Run makes this process a rank of its launcher's job. With no launcher, it starts the
// ranks by a command that calls Rank. In a job, only rank 0 writes to out and progress.
func Run(ctx context.Context, o Options, command []string, getenv func(string) string, out, progress io.Writer) error {
	place, err := findPlace(getenv)
	if err != nil {
		return err
	}
	gpus, err := findGPUs(o.Device)
	if err != nil {
		return err
	}
	// One task, such as the shell of srun --pty, is no job to measure.
	launched := place.Size > 1
	size := cmp.Or(o.Ranks, max(2, len(gpus)))
	if launched {
		if size = place.Size; o.Ranks != 0 && o.Ranks != size {
			return fmt.Errorf("--ranks is %d, but the launcher started %d", o.Ranks, size)
		}
	}
	all := trials(o, size)
	here := size
	if place.Spread != "" {
		here = place.LocalRank + 1 // The last of a host's ranks counts them all.
	}
	if err := checkRoom(here, largest(all)); err != nil {
		return err
	}
	ordersFor := func(rank, localRank int) orders {
		device := comm.DeviceNone
		if len(gpus) > 0 {
			device = gpus[localRank%len(gpus)].Ordinal
		}
		return orders{Options: o, Rank: rank, Size: size, Device: device}
	}

	if place.Rank > 0 {
		out, progress = io.Discard, io.Discard
	}
	n := &narrator{out: out, progress: progress, json: o.JSON, gpus: gpus}
	reports := make(chan report)
	var listening sync.WaitGroup
	listening.Go(func() { n.listen(reports, progressPeriod) })
	tell := func(r report) { reports <- r }
	if launched {
		err = join(ctx, ordersFor(place.Rank, place.LocalRank), getenv, tell)
	} else {
		err = start(ctx, command, size, ordersFor, tell)
	}
	close(reports)
	listening.Wait()
	if err != nil {
		return err
	}
	if n.rows < len(all) {
		return errors.New("rank 0 ended without reporting its results")
	}
	return n.conclude()
}

// findPlace returns the zero Place if there is no launcher.
func findPlace(getenv func(string) string) (launcher.Place, error) {
	place, err := launcher.Resolve(launcher.Unset, launcher.Unset, "", getenv)
	if errors.Is(err, launcher.ErrNoLauncher) {
		return launcher.Place{}, nil
	}
	return place, err
}

// findGPUs does not let a broken driver turn a GPU's benchmark into the CPU's.
func findGPUs(device string) ([]cuda.Device, error) {
	if device == "cpu" {
		return nil, nil
	}
	gpus, err := cuda.Devices()
	if err == nil || device == "auto" && errors.Is(err, cuda.ErrUnavailable) {
		return gpus, nil
	}
	return nil, fmt.Errorf("there is no GPU to run on: %w\n--device cpu does without one", err)
}

// checkRoom refuses what the kernel would grant and then kill the job for. A GPU's
// buffers have copies on the host.
func checkRoom(ranks, size int) error {
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return err
	}
	if need, have := 2*ranks*size, int(system.Totalram)*int(system.Unit); need > have {
		return fmt.Errorf("two buffers of %s on each of %d ranks need %s of host memory, and there is %s",
			sizes.Format(size), ranks, sizes.Format(need), sizes.Format(have))
	}
	return nil
}

func join(ctx context.Context, o orders, getenv func(string) string, tell func(report)) error {
	r := rank{orders: o, ctx: ctx, report: tell}
	if err := r.run(getenv); err != nil {
		r.abandon()
		return cmp.Or(context.Cause(ctx), fmt.Errorf("rank %d: %w", o.Rank, err))
	}
	return nil
}

func start(ctx context.Context, command []string, size int, ordersFor func(rank, localRank int) orders, tell func(report)) error {
	name := "bench " + rand.Text()
	all := make([]orders, size)
	for rank := range all {
		all[rank] = ordersFor(rank, rank)
		all[rank].Rendezvous = name
	}
	return crew.Run(ctx, command, all, func(_ int, r report) { tell(r) })
}

// Rank is the body of a process that Run started. It leaves failures for Run to tell.
func Rank(getenv func(string) string) error {
	link, err := crew.Serve[orders, report]()
	if err != nil {
		return err
	}
	r := rank{orders: link.Orders, ctx: link.Context, report: func(report) {}}
	if r.Rank == 0 {
		r.report = link.Report
	}
	if err := r.run(getenv); err != nil {
		link.Fail(err)
		r.abandon()
	}
	return nil
}
