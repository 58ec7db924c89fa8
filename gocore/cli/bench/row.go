package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A row is the result of a trial. Its JSON is what --json prints.
type row struct {
	Collective string `json:"collective"`
	Ranks      int    `json:"ranks"`
	Device     string `json:"device"`
	Size       int    `json:"size"`
	Count      int    `json:"count"`
	Type       string `json:"type"`
	Op         string `json:"op,omitempty"`

	Time    float64   `json:"time_us"`
	Spread  float64   `json:"spread"`
	Samples []float64 `json:"samples_us"`
	AlgBW   float64   `json:"algbw_gbps"`
	BusBW   float64   `json:"busbw_gbps"`
	Wrong   int       `json:"wrong"`
}

func newRow(t trial, seconds []float64, wrong int) row {
	r := row{
		Collective: nameOf(t.kind), Ranks: t.ranks, Size: t.size(), Count: t.count, Type: t.typ.String(), Wrong: wrong,
	}
	if t.kind.Reduces() {
		r.Op = t.op.String()
	}
	for _, s := range seconds {
		r.Samples = append(r.Samples, s*1e6)
	}
	sorted := slices.Sorted(slices.Values(r.Samples))
	last := len(sorted) - 1
	r.Time = (sorted[last/2] + sorted[(last+1)/2]) / 2
	r.Spread = (sorted[last] - sorted[0]) / r.Time
	r.AlgBW = float64(r.Size) / r.Time / 1e3
	r.BusBW = r.AlgBW * t.busFactor()
	return r
}

// line lays out the cells of the table, the first of which marks a comment.
func line(cells ...any) string {
	return strings.TrimRight(fmt.Sprintf("%1s %11v %12v %12v %10v %11v %7v %8v %8v %7v", cells...), " ") + "\n"
}

func heading(collective string) string {
	return "#\n# " + collective + "\n" +
		line("#", "size", "count", "type", "redop", "time", "spread", "algbw", "busbw", "#wrong") +
		line("#", "(B)", "(elements)", "", "", "(us)", "(%)", "(GB/s)", "(GB/s)", "")
}

func (r row) String() string {
	fixed := func(value float64) string { return fmt.Sprintf("%.2f", value) }
	return line("", r.Size, r.Count, r.Type, cmp.Or(r.Op, "none"),
		fixed(r.Time), fmt.Sprintf("%.1f", 100*r.Spread), fixed(r.AlgBW), fixed(r.BusBW), r.Wrong)
}
