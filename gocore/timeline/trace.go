package timeline

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"time"

	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
	"dfccl/gocore/waits"
)

// Process is one process's share of a trace.
type Process struct {
	Report *waits.Report
	Ring   *Ring
}

// event is of the Trace Event Format. Times are in microseconds.
type event struct {
	Phase    string         `json:"ph"`
	Name     string         `json:"name"`
	Process  int            `json:"pid"`
	Track    int            `json:"tid"`
	Time     float64        `json:"ts"`
	Duration float64        `json:"dur,omitempty"`
	Args     map[string]any `json:"args,omitempty"`
}

// Write writes a trace. What has not ended lasts until now.
func Write(w io.Writer, processes []Process, now time.Time) error {
	slices.SortStableFunc(processes, func(a, b Process) int { return cmp.Compare(a.Report.Rank, b.Report.Rank) })
	records, origin := make([][]Record, len(processes)), now.UnixNano()
	for i, p := range processes {
		if records[i] = p.Ring.Recent(); len(records[i]) > 0 {
			origin = min(origin, p.Ring.Epoch+records[i][0].At[Submitted])
		}
	}
	events, tracks := []event{}, 0
	for i, p := range processes {
		d := drawing{
			report: p.Report, number: i + 1, shift: p.Ring.Epoch - origin, now: now.UnixNano() - p.Ring.Epoch,
			rows: map[string][]row{}, tracks: max(tracks, len(processes)),
		}
		d.name(0, "process_name", fmt.Sprintf("rank %d (pid %d)", p.Report.Rank, p.Report.PID))
		for j := range records[i] {
			d.draw(&records[i][j])
		}
		events, tracks = append(events, d.events...), d.tracks
	}
	return json.NewEncoder(w).Encode(map[string]any{
		"traceEvents": events, "displayTimeUnit": "ns",
		"otherData": map[string]any{"start": time.Unix(0, origin).UTC()},
	})
}

// Save writes a trace to a file that only this user can read.
func Save(path string, processes []Process) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(Write(file, processes, time.Now()), file.Close())
}

// A drawing lays out one process. Slices on a track must nest, so those that overlap get rows of their own.
type drawing struct {
	report     *waits.Report
	number     int
	shift, now int64
	rows       map[string][]row
	tracks     int
	events     []event
}

type row struct {
	track     int
	busyUntil int64
}

func (d *drawing) name(track int, what, name string) {
	d.events = append(d.events, event{Phase: "M", Name: what, Process: d.number, Track: track, Args: map[string]any{"name": name}})
}

// place returns a track that is free from start to end.
func (d *drawing) place(title string, start, end int64) int {
	rows := d.rows[title]
	at := slices.IndexFunc(rows, func(r row) bool { return r.busyUntil < start })
	if at < 0 {
		d.tracks++
		at, rows = len(rows), append(rows, row{track: d.tracks})
		d.rows[title] = rows
		d.name(d.tracks, "thread_name", title)
	}
	rows[at].busyUntil = end
	return rows[at].track
}

func (d *drawing) slice(track int, name string, start, end int64, args map[string]any) {
	micro := func(nanoseconds int64) float64 { return float64(nanoseconds) / 1e3 }
	d.events = append(d.events, event{"X", name, d.number, track, micro(start + d.shift), micro(max(1, end-start)), args})
}

func (d *drawing) draw(r *Record) {
	c, group := r.Call(), waits.Group{Name: fmt.Sprintf("%x", r.Group)}
	if at := slices.IndexFunc(d.report.Groups, func(g waits.Group) bool { return g.ID == r.Group }); at >= 0 {
		group = d.report.Groups[at]
	}
	name := fmt.Sprintf("%s #%d", c.Kind, c.Number)
	switch {
	case c.Kind == plan.Send:
		name = fmt.Sprintf("send to %d", c.Peer)
	case c.Kind == plan.Recv:
		name = fmt.Sprintf("recv from %d", c.Peer)
	case c.Key != "":
		name = fmt.Sprintf("%s %q", c.Kind, c.Key)
	}
	args := map[string]any{"operation": c.Name(int(r.Rank)), "arguments": c.Signature.String()}
	start := r.At[Submitted]
	end := max(start+2, cmp.Or(r.At[Ended], d.now))
	switch {
	case r.At[Ended] == 0:
		name += " (pending)"
	case r.Outcome != fault.OK:
		name, args["failure"] = name+" (failed)", group.Failure
	}

	track := d.place(fmt.Sprintf("group %q", group.Name), start, end)
	d.slice(track, name, start, end, args)
	if began := r.At[Preempted]; began != 0 {
		began = min(max(began, start+1), end-1)
		d.slice(track, "preempted", began, min(end, cmp.Or(r.At[Resumed], math.MaxInt64)), nil)
	}
	for i, title := range [...]string{"thread waits", "stream waits"} {
		if began := r.At[ThreadWaits+Moment(i)]; began != 0 && began < end {
			d.slice(d.place(title, began, end), "wait for "+name, began, end, nil)
		}
	}
}
