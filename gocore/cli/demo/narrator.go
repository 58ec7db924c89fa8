package demo

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"dfccl/gocore/cuda"
	"dfccl/gocore/reduce"
)

const progressPeriod = 5 * time.Second

// narrator turns the ranks' reports into the demo's output.
type narrator struct {
	out, progress io.Writer
	options       Options
	gpus          []cuda.Device // Those that have a rank.
	passes        []pass

	joined   int
	results  []result
	finished int // Passes that every rank has reported.
	spoke    time.Time
}

func (n *narrator) introduce(noGPU error, shuffled []string) {
	ranks := count(n.options.Ranks, "rank")
	switch {
	case len(n.gpus) > 0:
		var names []string
		for _, gpu := range n.gpus {
			names = append(names, gpu.Name)
		}
		slices.Sort(names)
		fmt.Fprintf(n.out, "Starting %s on %s (%s).\n", ranks, count(len(n.gpus), "GPU"), strings.Join(slices.Compact(names), ", "))
	case errors.Is(noGPU, cuda.ErrUnavailable):
		fmt.Fprintf(n.out, "Starting %s on the CPU, since there is no GPU.\n", ranks)
	case noGPU != nil:
		fmt.Fprintf(n.out, "Starting %s on the CPU, since CUDA does not work: %v.\n", ranks, noGPU)
	default:
		fmt.Fprintf(n.out, "Starting %s on the CPU.\n", ranks)
	}
	switch {
	case len(n.gpus) == 0 || len(n.gpus) == n.options.Ranks:
	case n.gpus[0].MPS:
		fmt.Fprintln(n.out, "Ranks share a GPU, and run side by side under MPS.")
	default:
		fmt.Fprintln(n.out, "Ranks share a GPU without MPS, so they take turns of about 2 ms, and those turns set the times below.")
	}

	last := len(keys) - 1
	fmt.Fprintf(n.out, "Each rank submits %d all-reduces, %c (%d B) to %c (%d MiB), in an order of its own:\n",
		len(keys), keys[0], sizes[0], keys[last], sizes[last]>>20)
	for row := range slices.Chunk(shuffled, 8) {
		fmt.Fprintf(n.out, "  %s\n", strings.Join(row, " "))
	}
}

func (n *narrator) hear(_ int, r report) {
	switch {
	case r.Joined != nil:
		if n.joined++; n.joined == 1 {
			n.say("Path: %s.\n", path(r.Joined.Device >= 0, r.Joined.Detour))
		}
	case r.Result != nil:
		n.results = append(n.results, *r.Result)
		n.summarise(r.Result.Pass)
	case time.Since(n.spoke) >= progressPeriod:
		fmt.Fprintf(n.progress, "  iteration %d of %d\n", r.Iterations, n.options.Iterations)
		n.spoke = time.Now()
	}
}

// summarise speaks once a pass has every rank's result. Each rank reports the passes
// in order, so they are summarised in order.
func (n *narrator) summarise(index int) {
	var total result
	ranks := 0
	for _, r := range n.results {
		if r.Pass == index {
			ranks++
			total.Checked += r.Checked
			total.Preemptions += r.Preemptions
			total.DaemonExits += r.DaemonExits
			total.Time = max(total.Time, r.Time)
		}
	}
	if ranks < n.options.Ranks {
		return
	}
	n.finished++
	counters := count(total.Preemptions, "preemption")
	if len(n.gpus) > 0 {
		counters += ", " + count(total.DaemonExits, "daemon exit")
	}
	n.say("%s: %s in %.2f s, %s checked, %s.\n", n.passes[index].Title,
		count(n.options.Iterations, "iteration"), total.Time.Seconds(), count(total.Checked, "value"), counters)
}

func (n *narrator) say(format string, args ...any) {
	fmt.Fprintf(n.out, format, args...)
	n.spoke = time.Now()
}

func path(onGPU bool, detour string) string {
	switch {
	case !onGPU:
		return fmt.Sprintf("shared host memory, with %s reductions", reduce.Level())
	case detour != "":
		return fmt.Sprintf("through host memory (%s)", detour)
	default:
		return "device memory"
	}
}

func count[N int | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	digits := fmt.Sprint(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits + " " + noun + "s"
}
