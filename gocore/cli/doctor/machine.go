package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"dfccl/gocore/comm"
	"dfccl/gocore/cuda"
	"dfccl/gocore/gpu"
	"dfccl/gocore/topo"
)

// Machine is all that the doctor asks about GPUs. Numbers are CUDA's ordinals.
type Machine struct {
	Survey        func() (topo.Report, error)
	DriverVersion func() int
	Devices       func() ([]cuda.Device, error)
	CanAccessPeer func(a, b int) bool
	LoadKernel    func(device int) error
	// Connect opens a communicator with one rank on a and one on b, and closes it again.
	// It returns comm.Info.Detour.
	Connect func(a, b int, getenv func(string) string) (detour string, err error)
	// Patience bounds each LoadKernel and Connect, since a sick driver may never return.
	Patience time.Duration
}

// ThisMachine leaves a context on each GPU that it is asked to use.
func ThisMachine() Machine {
	return Machine{
		Survey: topo.Survey, DriverVersion: cuda.DriverVersion, Devices: cuda.Devices,
		CanAccessPeer: cuda.CanAccessPeer, LoadKernel: loadKernel, Connect: connect,
		Patience: 2 * time.Minute, // The driver may have to compile the kernel from PTX.
	}
}

func loadKernel(device int) error {
	primary, err := cuda.Primary(device)
	if err == nil {
		_, err = gpu.EngineOf(primary)
	}
	return err
}

func connect(a, b int, getenv func(string) string) (detour string, _ error) {
	// A rank that fails before the meeting would leave the other waiting.
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	name := "doctor " + rand.Text()
	var comms [2]*comm.Comm
	var ranks sync.WaitGroup
	for rank, device := range [2]int{a, b} {
		ranks.Go(func() {
			var err error
			comms[rank], err = comm.Init(comm.Config{
				Rank: rank, Size: len(comms), Device: device, Rendezvous: name, Getenv: getenv,
				Timeout: comm.DefaultTimeout, Interrupt: func() bool { return ctx.Err() != nil },
			})
			if err != nil {
				fail(err)
			}
		})
	}
	ranks.Wait()
	err := context.Cause(ctx)
	for _, c := range comms {
		if c != nil {
			detour = c.Info().Detour
			err = cmp.Or(err, c.Close())
		}
	}
	return detour, err
}

var errStuck = errors.New("no answer from the driver")

// within abandons a question that takes too long, to end with the process.
func within[T any](patience time.Duration, ask func() (T, error)) (T, error) {
	type answer struct {
		value T
		err   error
	}
	answers := make(chan answer, 1)
	go func() {
		value, err := ask()
		answers <- answer{value, err}
	}()
	select {
	case a := <-answers:
		return a.value, a.err
	case <-time.After(patience):
		return *new(T), fmt.Errorf("%w after %v", errStuck, patience)
	}
}
