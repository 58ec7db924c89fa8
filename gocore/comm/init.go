package comm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"dfccl/gocore/call"
	"dfccl/gocore/cuda"
	"dfccl/gocore/fault"
	"dfccl/gocore/gpu"
	"dfccl/gocore/launcher"
	"dfccl/gocore/rendezvous"
	"dfccl/gocore/roll"
)

// Values of Config.Device other than an ordinal.
const (
	DeviceAuto    = -1
	DeviceNone    = -2
	DeviceCurrent = -3
)

// Config is a dfccl_config.
type Config struct {
	Rank, Size int // launcher.Unset to read them from the environment.
	Device     int
	Rendezvous string
	Bulletin   roll.Bulletin // May be nil.
	Timeout    time.Duration // 0 for the environment's.
	Interrupt  call.Interrupt
	Getenv     func(string) string
	InOrder    bool
	// SingleThreaded promises that nothing is submitted while a call is blocked, but by callbacks.
	SingleThreaded bool
	// Supervised says that the program watches for failures, and keeps its own time.
	Supervised bool
	Census     func() Census // May be nil.
	Process    *Process      // Nil but where one process stands for several.
}

// Init blocks until all ranks have called it. It must run on the user's thread, whose
// CUDA context it prefers.
func Init(config Config) (*Comm, error) {
	f, err := newFounder(config)
	if err != nil {
		return nil, err
	}
	return f.found(context.Background(), f.interrupt)
}

func newFounder(config Config) (*founder, error) {
	settings, err := ReadSettings(config.Getenv)
	if err != nil {
		return nil, err
	}
	if config.Supervised {
		settings.supervise(config.Getenv)
	}
	if config.Timeout < 0 {
		return nil, fault.New(fault.Invalid, "the timeout must be a positive time")
	}
	if config.Timeout > 0 {
		settings.Timeout = config.Timeout
	}
	place, err := launcher.Resolve(config.Rank, config.Size, config.Rendezvous, config.Getenv)
	if err != nil {
		return nil, fault.New(fault.Invalid, "%v", err)
	}
	if config.Bulletin != nil {
		place.Desk = launcher.BulletinDesk(config.Bulletin, config.Getenv)
	}
	if place.Size > MaxRanks {
		return nil, fault.New(fault.Invalid, "the job has %d ranks, and dfccl takes at most %d", place.Size, MaxRanks)
	}
	f := &founder{
		process: cmp.Or(config.Process, &thisProcess), place: place, settings: settings, getenv: config.Getenv,
		interrupt: config.Interrupt, census: config.Census, inOrder: config.InOrder, singleThreaded: config.SingleThreaded,
	}
	f.name, f.globalRank = f.process.christen(place.Rank)
	if f.engine, f.noGPU, err = chooseEngine(config.Device, place.LocalRank); err != nil {
		return nil, err
	}
	return f, nil
}

// CurrentDevice returns what DeviceCurrent stands for on the calling thread.
func CurrentDevice() int {
	if current, ok := cuda.Current(); ok {
		return current.Ordinal
	}
	if _, err := cuda.Devices(); err != nil {
		return DeviceNone
	}
	return 0
}

// chooseEngine returns the engine for a device, or why there is none.
func chooseEngine(device, localRank int) (_ *gpu.Engine, whyNot string, _ error) {
	if device == DeviceNone {
		return nil, "was opened for host memory only", nil
	}
	if device == DeviceCurrent {
		device, localRank = DeviceAuto, 0
	}
	devices, err := cuda.Devices()
	switch {
	case err != nil && device == DeviceAuto:
		return nil, fmt.Sprintf("has no GPU (%v)", err), nil
	case err != nil:
		return nil, "", fault.New(fault.Invalid, "there is no GPU %d: %v", device, err)
	case device < DeviceAuto || device >= len(devices):
		return nil, "", fault.New(fault.Invalid, "there is no GPU %d: this process sees %d", device, len(devices))
	}
	if current, ok := cuda.Current(); device == DeviceAuto && ok {
		device = current.Ordinal
	} else if device == DeviceAuto {
		device = localRank % len(devices)
	}
	context, err := cuda.On(device)
	if err != nil {
		return nil, "", err
	}
	engine, err := gpu.EngineOf(context)
	return engine, "", err
}

// found runs the meeting beside the caller, who stays free to ask for an interrupt.
func (f *founder) found(ctx context.Context, interrupt call.Interrupt) (*Comm, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	ctx, stop := context.WithTimeoutCause(ctx, f.settings.Timeout,
		fault.New(fault.Timeout, "start-up timed out after %v", f.settings.Timeout))
	defer stop()

	var c *Comm
	done := make(chan error, 1)
	go func() {
		var err error
		c, err = f.meet(ctx)
		done <- err
	}()
	ticker := time.NewTicker(call.InterruptPeriod)
	defer ticker.Stop()
	for began, overdue := time.Now(), longStall; ; {
		select {
		case err := <-done:
			if err == nil && fault.CodeOf(context.Cause(ctx)) == fault.Interrupted {
				return nil, errors.Join(context.Cause(ctx), c.Close())
			}
			return c, classify(err)
		case <-ticker.C:
			if ctx.Err() == nil && interrupt != nil && interrupt() {
				cancel(fault.New(fault.Interrupted, "start-up was interrupted"))
			}
			if f.settings.Timeout == Forever && time.Since(began) >= overdue {
				logger.Printf("rank %d: has waited %v for the other ranks of a communicator of %d to start; "+
					"with DFCCL_TIMEOUT set, it would fail and name them", f.globalRank, overdue, f.place.Size)
				overdue *= 2
			}
		}
	}
}

func classify(err error) error {
	code := fault.CodeOf(err)
	switch {
	case code != fault.System:
		return err
	case errors.Is(err, rendezvous.ErrMismatch):
		code = fault.Mismatch
	case errors.Is(err, rendezvous.ErrPeer):
		code = fault.Peer
	}
	return fault.New(code, "%v", err)
}
