package doctor

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"text/tabwriter"

	"dfccl/gocore/cuda"
	"dfccl/gocore/reduce"
	"dfccl/gocore/topo"
)

type examination struct {
	Machine
	getenv func(string) string
	table  *tabwriter.Writer

	// sound holds the library's settings that are set and valid, and no launcher's variables.
	sound   map[string]string
	survey  topo.Report
	devices []cuda.Device
	usable  []cuda.Device
	stuck   bool // The driver did not answer, so nothing more is asked of it.

	notes, problems []string
}

// Run writes each section of the report as soon as it is known, and returns the
// number of problems.
func Run(machine Machine, getenv func(string) string, out io.Writer) (problems int) {
	e := &examination{Machine: machine, getenv: getenv, table: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	e.section("Host", e.showHost)
	e.section("Settings", e.showSettings)
	e.section("Network", e.showNetwork)
	e.section("Driver", e.showDriver)
	if len(e.devices)+len(e.survey.GPUs) > 0 {
		e.section("GPUs", e.showGPUs)
	}
	if len(e.usable) > 0 {
		e.section("Paths", e.showPaths)
	}
	for _, note := range e.notes {
		fmt.Fprintln(out, "Note:", note)
	}
	for _, problem := range e.problems {
		fmt.Fprintln(out, "Problem:", problem)
	}
	if len(e.problems) == 0 {
		fmt.Fprintln(out, "No problems found.")
	}
	return len(e.problems)
}

func (e *examination) section(title string, show func()) {
	fmt.Fprintln(e.table, title)
	show()
	fmt.Fprintln(e.table)
	_ = e.table.Flush()
}

func (e *examination) row(cells ...string) {
	fmt.Fprintln(e.table, "  "+strings.Join(cells, "\t"))
}

func (e *examination) note(format string, args ...any) {
	e.notes = append(e.notes, fmt.Sprintf(format, args...))
}

func (e *examination) problem(format string, args ...any) {
	e.problems = append(e.problems, fmt.Sprintf(format, args...))
}

func (e *examination) showHost() {
	e.row("cores", fmt.Sprint(runtime.NumCPU()))
	e.row("reductions", reduce.Level())
}

func (e *examination) showDriver() {
	var noNVML, noCUDA error
	switch e.survey, noNVML = e.Survey(); {
	case noNVML == nil:
		e.row("version", e.survey.Driver)
	case !errors.Is(noNVML, topo.ErrUnavailable):
		e.problem("%v", noNVML)
	}
	version := e.DriverVersion()
	if version == 0 {
		e.row("CUDA", "none")
	} else {
		e.row("CUDA", fmt.Sprintf("%d.%d", version/1000, version%1000/10))
	}

	switch e.devices, noCUDA = e.Devices(); {
	case noCUDA == nil:
		e.showMPS()
		if errors.Is(noNVML, topo.ErrUnavailable) {
			e.note("health, compute mode and links are unknown, because NVML is unavailable")
		}
		return
	case !errors.Is(noCUDA, cuda.ErrUnavailable):
		e.problem("CUDA does not work: %v", noCUDA)
	case version == 0 && len(e.survey.GPUs) > 0:
		e.problem("NVML sees a GPU, but %v", noCUDA)
	default:
		e.row("reason", noCUDA.Error())
	}
	e.note("there is no GPU to use, so collectives will run on host memory")
}

func (e *examination) showMPS() {
	// A process that is a client of MPS sees only the server's GPUs.
	if len(e.devices) > 0 && e.devices[0].MPS {
		e.row("MPS", "in use")
		return
	}
	e.row("MPS", "not in use")
	e.note("without MPS, processes that share a GPU take turns of about 2 ms")
}
