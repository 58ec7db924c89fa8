package status

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"dfccl/gocore/waits"
)

var now = time.Unix(1000, 0)

// group has these global ranks. The process of rank r is r+1.
func group(name string, ranks ...int) waits.Group {
	g := waits.Group{Name: name}
	for _, rank := range ranks {
		g.Members = append(g.Members, waits.Member{Process: waits.ID(rank + 1), Rank: rank})
	}
	return g
}

func sighting(rank int, groups ...waits.Group) Sighting {
	return Sighting{PID: 100 + rank, Report: &waits.Report{Process: waits.ID(rank + 1), Rank: rank, Groups: groups}}
}

func TestConnect(t *testing.T) {
	closed, gone, orphan := sighting(5, waits.Group{Closed: true}), sighting(0, group("a", 0, 1)), sighting(6, group("d", 6))
	gone.PID, orphan.PID = 0, 0
	var got [][]int
	for _, job := range Connect([]Sighting{
		sighting(4, group("c", 3, 4)), sighting(2, group("b", 1, 2)), closed, gone, orphan,
		sighting(1, group("a", 0, 1), group("b", 1, 2)), sighting(3, group("c", 3, 4)),
	}) {
		var ranks []int
		for _, s := range job {
			ranks = append(ranks, s.Report.Rank)
		}
		got = append(got, ranks)
	}
	if !slices.EqualFunc(got, [][]int{{0, 1, 2}, {3, 4}}, slices.Equal) {
		t.Errorf("jobs %v", got)
	}
}

func TestText(t *testing.T) {
	busy, failed := group("dp", 2, 0), group("tp", 1, 3)
	busy.Pending = 300
	for name := range strings.SplitSeq("abcdefg", "") {
		busy.Oldest = append(busy.Oldest, waits.Operation{
			Name: name, Arguments: "barrier", Since: now.Add(-90 * time.Second), Thread: name == "g", Unsubmitted: []int{0},
		})
	}
	failed.Members[1].Fate, failed.Failure = dead, "rank 1 died"
	stopped, gone := sighting(2, busy), sighting(3, group("tp", 1, 3))
	stopped.Silent, stopped.Report.Groups[0].Oldest, stopped.Report.Groups[0].Pending, gone.PID = 3*time.Second, nil, 0, 0

	var text strings.Builder
	job := Describe([]Sighting{sighting(0, busy), sighting(1, failed), stopped, gone}, now)
	job.print(&text)
	const want = `Job of 4 processes
  rank 0 (pid 100): waiting for rank 2
      1m30s  group "dp": a (barrier); not submitted by rank 2
      1m30s  group "dp": b (barrier); not submitted by rank 2
      1m30s  group "dp": c (barrier); not submitted by rank 2
      1m30s  group "dp": d (barrier); not submitted by rank 2
      1m30s  group "dp": e (barrier); not submitted by rank 2
      1m30s  group "dp": g (barrier); a thread waits; not submitted by rank 2
             group "dp": 294 more
  rank 1 (pid 101): running
  rank 2 (pid 102): not responding for 3s, holds up rank 0
  rank 3: died or exited
Failed: rank 1 died
Held up by rank 2.
`
	if text.String() != want {
		t.Errorf("got\n%swant\n%s", &text, want)
	}
}

func TestOnlyRespondingRanksFormACycle(t *testing.T) {
	all := []Sighting{sighting(0, group("a", 0, 1)), sighting(1, group("a", 0, 1))}
	for i, s := range all {
		s.Report.Own.Needs = waits.Graph{{Nodes: []waits.ID{waits.ID(i)}, Until: []waits.Step{{Node: waits.ID(1 - i)}}, Grade: waits.Certain}}
	}
	if cycles := Describe(all, now).Cycles; len(cycles) != 1 || !cycles[0].Certain {
		t.Errorf("cycles %v", cycles)
	}
	all[1].Silent = time.Second
	if cycles := Describe(all, now).Cycles; len(cycles) != 0 {
		t.Errorf("with a frozen rank, cycles %v", cycles)
	}
}

func TestJSONIsPlainText(t *testing.T) {
	const name = "é\x1b\x7f\u009b\u202e\U000e0001"
	var text strings.Builder
	if err := printJSON(&text, []Job{Describe([]Sighting{sighting(0, group(name, 0))}, now)}); err != nil {
		t.Fatal(err)
	}
	var read struct{ Jobs []Job }
	if err := json.Unmarshal([]byte(text.String()), &read); err != nil {
		t.Fatal(err)
	}
	if read.Jobs[0].Ranks[0].Groups[0].Name != name || !strings.Contains(text.String(), `"é\u001b\u007f\u009b\u202e\udb40\udc01"`) {
		t.Error(text.String())
	}
}
