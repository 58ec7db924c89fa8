package timeline

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"dfccl/gocore/call"
	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
	"dfccl/gocore/waits"
)

func barrier(r *Ring, group waits.ID, key string) Entry {
	return r.Begin(&call.Call{Kind: plan.Barrier, Key: key}, group, 0, 0, 0)
}

func TestALaterOperationTakesOverARecord(t *testing.T) {
	ring := new(Ring)
	first := barrier(ring, 1, "first")
	for i := range Records {
		barrier(ring, 1, fmt.Sprint(i))
	}
	first.End(fault.New(fault.Peer, "too late"))
	if _, kept := first.Since(); kept {
		t.Error("the first record is still there")
	}
	records := ring.Recent()
	if len(records) != Records {
		t.Fatalf("%d records", len(records))
	}
	for i, r := range records {
		if r.Call().Key != fmt.Sprint(i) || r.At[Ended] != 0 || r.Outcome != fault.OK {
			t.Fatalf("record %d is %+v", i, r)
		}
	}
}

func TestMoments(t *testing.T) {
	ring := new(Ring)
	entry := barrier(ring, 1, strings.Repeat("k", call.MaxKey))
	entry.Mark(Resumed)
	entry.Mark(Preempted)
	before := ring.Recent()[0]
	entry.Mark(Preempted)
	if before.At[Resumed] != 0 || before.At[Preempted] == 0 || ring.Recent()[0].At != before.At {
		t.Errorf("moments %v, and then %v", before.At, ring.Recent()[0].At)
	}
	if key := before.Call().Key; key != strings.Repeat("k", 80)+"..." {
		t.Errorf("key %q", key)
	}
}

// picture gives a line for each process and track of a trace, with the times in microseconds.
func picture(t *testing.T, processes []Process, now time.Time) (lines []string) {
	t.Helper()
	var file bytes.Buffer
	var trace struct{ TraceEvents []event }
	if err := Write(&file, processes, now); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(file.Bytes(), &trace); err != nil {
		t.Fatal(err)
	}
	for _, e := range trace.TraceEvents {
		if name, named := e.Args["name"].(string); named {
			lines = append(lines, name+":")
		} else if e.Phase == "X" {
			lines[len(lines)-1] += fmt.Sprintf(" [%v %s %v]", e.Time, e.Name, e.Time+e.Duration)
		}
	}
	return lines
}

func TestTrace(t *testing.T) {
	const us = 1000
	live, dead := &Ring{Epoch: 100 * us}, &Ring{Epoch: 102 * us}
	add := func(r *Ring, group waits.ID, key string, at [moments]int64) *Record {
		record := barrier(r, group, key).record
		for moment := range at {
			record.At[moment] = at[moment] * us
		}
		return record
	}
	add(live, 1, "a", [moments]int64{Submitted: 1, Preempted: 2, Resumed: 7, ThreadWaits: 7, Ended: 9})
	add(live, 2, "split\x00", [moments]int64{Submitted: 2, Ended: 3})
	add(live, 1, "b\n", [moments]int64{Submitted: 4, ThreadWaits: 5, Ended: 6}).Outcome = fault.Peer
	add(live, 2, "", [moments]int64{Submitted: 10})
	add(dead, 1, "", [moments]int64{Submitted: 1, StreamWaits: 1})
	add(dead, 3, "", [moments]int64{Submitted: 2, Ended: 3})

	got := picture(t, []Process{
		{&waits.Report{Rank: 1, PID: 11}, dead},
		{&waits.Report{Rank: 0, PID: 10, Groups: []waits.Group{{ID: 1, Name: "dp"}, {ID: 2, Name: "world", Failure: "why"}}}, live},
	}, time.Unix(0, 121*us))
	want := []string{
		`rank 0 (pid 10):`,
		`group "dp": [0 barrier "a" 8] [1 preempted 6]`,
		`group "dp": [3 barrier "b\n" (failed) 5]`,
		`group "world": [1 split 2] [9 barrier #0 (failed) 20]`,
		`thread waits: [4 wait for barrier "b\n" (failed) of "dp" 5] [6 wait for barrier "a" of "dp" 8]`,
		`rank 1 (pid 11):`,
		`group "3": [3 barrier #0 4]`,
		`group "dp": [2 barrier #0 (pending) 20]`,
		`stream waits: [2 wait for barrier #0 (pending) of "dp" 20]`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
