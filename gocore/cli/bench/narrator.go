package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"dfccl/gocore/comm"
	"dfccl/gocore/cuda"
	"dfccl/gocore/reduce"
)

const progressPeriod = 5 * time.Second

// narrator turns one rank's reports into the command's output.
type narrator struct {
	out, progress io.Writer
	json          bool
	gpus          []cuda.Device // Those that this process sees, unless the buffers are on the host.

	device, collective string
	rows, wrong        int
}

// listen returns once reports is closed. After each quiet period it says what the ranks are doing.
func (n *narrator) listen(reports <-chan report, quiet time.Duration) {
	doing := "waiting for all ranks to start"
	silence := time.NewTicker(quiet)
	defer silence.Stop()
	for {
		select {
		case <-silence.C:
			fmt.Fprintf(n.progress, "# %s\n", doing)
		case r, open := <-reports:
			switch {
			case !open:
				return
			case r.Joined != nil:
				n.introduce(*r.Joined)
			case r.Row != nil:
				n.print(*r.Row)
				silence.Reset(quiet)
			default:
				doing = r.Doing
			}
		}
	}
}

// note keeps prose out of JSON.
func (n *narrator) note(format string, args ...any) {
	to := n.out
	if n.json {
		to = n.progress
	}
	fmt.Fprintf(to, "# "+format+"\n", args...)
}

func (n *narrator) introduce(info comm.Info) {
	if info.Device < 0 {
		n.device = "cpu"
		n.note("Ranks: %d, on the CPU, with %s reductions.", info.Size, reduce.Level())
		return
	}
	gpu := n.gpus[info.Device]
	n.device = gpu.Name
	n.note("Ranks: %d. GPUs that rank 0 sees: %d. Its own: %s.", info.Size, len(n.gpus), gpu.Name)
	if info.Detour != "" {
		n.note("Data goes through host memory (%s).", info.Detour)
	}
	// A launcher may have shown each rank a different GPU.
	switch {
	case info.Size <= len(n.gpus):
	case gpu.MPS:
		n.note("If ranks share a GPU, they measure its memory and not the links between GPUs.")
	default:
		n.note("MPS is off: if ranks share a GPU, they take turns of about 2 ms, and those set the times.")
	}
}

func (n *narrator) print(r row) {
	n.rows++
	n.wrong += r.Wrong
	if n.json {
		r.Device = n.device
		_ = json.NewEncoder(n.out).Encode(r)
		return
	}
	if r.Collective != n.collective {
		n.collective = r.Collective
		fmt.Fprint(n.out, heading(r.Collective))
	}
	fmt.Fprint(n.out, r)
}

func (n *narrator) conclude() error {
	if n.wrong > 0 {
		n.note("Failed: %d values are wrong.", n.wrong)
		return ErrWrong
	}
	n.note("Passed: every value is exact.")
	return nil
}
