package timeline

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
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
	// A process that died may not have posted a group that it had just made, but its peers have.
	groups := map[waits.ID]waits.Group{}
	for _, p := range processes {
		for _, group := range p.Report.Groups {
			groups[group.ID] = group
		}
	}
	events, nextTrack := []event{}, len(processes)+1
	for i, p := range processes {
		d := drawing{groups: maps.Clone(groups), shift: p.Ring.Epoch - origin, now: now.UnixNano() - p.Ring.Epoch, tracks: map[string][]*track{}}
		for _, group := range p.Report.Groups {
			d.groups[group.ID] = group
		}
		for j := range records[i] {
			d.draw(&records[i][j])
		}
		d.drawWaits()
		number := i + 1
		events = append(events,
			metadata(number, 0, "process_name", "name", fmt.Sprintf("rank %d (pid %d)", p.Report.Rank, p.Report.PID)),
			metadata(number, 0, "process_sort_index", "sort_index", number))
		// Perfetto lists tracks by their numbers, so these keep each group's together, above the waits.
		for _, title := range slices.Sorted(maps.Keys(d.tracks)) {
			for _, t := range d.tracks[title] {
				events = append(events, metadata(number, nextTrack, "thread_name", "name", title))
				for _, e := range t.slices {
					e.Process, e.Track = number, nextTrack
					events = append(events, e)
				}
				nextTrack++
			}
		}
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

func metadata(process, track int, what, key string, value any) event {
	return event{Phase: "M", Name: what, Process: process, Track: track, Args: map[string]any{key: value}}
}

// A drawing lays out one process. Slices on a track must nest, so those that overlap get tracks of their own.
type drawing struct {
	groups     map[waits.ID]waits.Group
	shift, now int64
	tracks     map[string][]*track // By title.
	waits      []wait
}

type wait struct {
	title, name string
	start, end  int64
}

type track struct {
	slices    []event
	busyUntil int64
}

// place returns a track that is free from start to end.
func (d *drawing) place(title string, start, end int64) *track {
	at := slices.IndexFunc(d.tracks[title], func(t *track) bool { return t.busyUntil < start })
	if at < 0 {
		at, d.tracks[title] = len(d.tracks[title]), append(d.tracks[title], &track{})
	}
	d.tracks[title][at].busyUntil = end
	return d.tracks[title][at]
}

func (d *drawing) slice(on *track, name string, start, end int64, args map[string]any) {
	micro := func(nanoseconds int64) float64 { return float64(nanoseconds) / 1e3 }
	on.slices = append(on.slices, event{Phase: "X", Name: name, Time: micro(start + d.shift), Duration: micro(max(1, end-start)), Args: args})
}

func (d *drawing) draw(r *Record) {
	c, group := r.Call(), d.groups[r.Group]
	group.Name = cmp.Or(group.Name, fmt.Sprintf("%x", r.Group))
	name := fmt.Sprintf("%s #%d", c.Kind, c.Number)
	switch {
	case c.Kind == plan.Send:
		name = fmt.Sprintf("send to %d", c.Peer)
	case c.Kind == plan.Recv:
		name = fmt.Sprintf("recv from %d", c.Peer)
	case strings.HasSuffix(c.Key, "\x00"): // The library's own, since a program's keys are C strings.
		name = strings.TrimSuffix(c.Key, "\x00")
	case c.Key != "":
		name = fmt.Sprintf("%s %q", c.Kind, c.Key)
	}
	args := map[string]any{"operation": c.Name(int(r.Rank)), "arguments": c.String()}
	start := r.At[Submitted]
	end := max(start+2, cmp.Or(r.At[Ended], d.now))
	// The trace of a failure may be written before the executors have ended its operations.
	switch ended := r.At[Ended] != 0; {
	case !ended && group.Failure == "":
		name += " (pending)"
	case !ended || r.Outcome != fault.OK:
		name, args["failure"] = name+" (failed)", group.Failure
	}

	on := d.place(fmt.Sprintf("group %q", group.Name), start, end)
	d.slice(on, name, start, end, args)
	if began := r.At[Preempted]; began != 0 {
		began = min(max(began, start+1), end-1)
		d.slice(on, "preempted", began, min(end, cmp.Or(r.At[Resumed], math.MaxInt64)), nil)
	}
	for i, title := range [...]string{"thread waits", "stream waits"} {
		if began := r.At[ThreadWaits+Moment(i)]; began != 0 && began < end {
			d.waits = append(d.waits, wait{title, fmt.Sprintf("wait for %s of %q", name, group.Name), began, end})
		}
	}
}

// drawWaits goes by time, as a thread that waits out of order would otherwise get a track for each wait.
func (d *drawing) drawWaits() {
	slices.SortStableFunc(d.waits, func(a, b wait) int { return cmp.Compare(a.start, b.start) })
	for _, w := range d.waits {
		d.slice(d.place(w.title, w.start, w.end), w.name, w.start, w.end, nil)
	}
}
