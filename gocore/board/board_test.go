package board

import (
	"os"
	"strings"
	"testing"
	"time"

	"dfccl/gocore/call"
	"dfccl/gocore/waits"
)

func open(t *testing.T) (*Board, *Reader) {
	t.Helper()
	b, err := New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.File.Close() })
	return b, &Reader{File: b.File}
}

func post(t *testing.T, b *Board, report waits.Report) {
	t.Helper()
	if err := b.Post(&report); err != nil {
		t.Fatal(err)
	}
}

func TestAReaderKeepsTheLastWholeReport(t *testing.T) {
	b, r := open(t)
	expect := func(rank int) {
		t.Helper()
		if got := r.Report().Rank; got != rank {
			t.Fatalf("read report %d, want %d", got, rank)
		}
	}
	expect(0)
	post(t, b, waits.Report{Rank: 1})
	expect(1)
	if b.Post(&waits.Report{Rank: 2, Failure: strings.Repeat("x", MaxReport)}) == nil {
		t.Error("a report past the limit was posted")
	}
	expect(1)

	// Still JSON, so only the checksum can tell.
	post(t, b, waits.Report{Rank: 3})
	at := area(b.front.Version) + 8 + int64(strings.Index(string(b.posted), "3"))
	if _, err := b.File.WriteAt([]byte("4"), at); err != nil {
		t.Fatal(err)
	}
	expect(1)
	post(t, b, waits.Report{Rank: 5})
	expect(5)
}

func TestSilence(t *testing.T) {
	b, r := open(t)
	now := time.Unix(1000, 0)
	if silent := r.Silent(now); silent != 0 {
		t.Errorf("silent for %v before the first beat", silent)
	}
	b.Beat(now)
	for since, want := range map[time.Duration]time.Duration{-time.Hour: 0, Silence - 1: 0, Silence: Silence} {
		if silent := r.Silent(now.Add(since)); silent != want {
			t.Errorf("silent for %v, %v after a beat", silent, since)
		}
	}
}

func TestFind(t *testing.T) {
	own, _ := open(t)
	peer, _ := open(t)
	id := waits.ID(time.Now().UnixNano())
	post(t, own, waits.Report{Process: id, PID: os.Getpid()})
	post(t, peer, waits.Report{Process: id + 1, PID: -1})
	own.Ring().Begin(&call.Call{Key: "k"}, 1, 0, 0, 0)
	if info, err := own.File.Stat(); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("others may open the board: %v, %v", info, err)
	}

	found := map[waits.ID]*Found{}
	for _, f := range Find() {
		defer f.File.Close()
		found[f.Report().Process] = f
	}
	if found[id] == nil || found[id].PID != os.Getpid() || found[id+1] == nil || found[id+1].PID != 0 {
		t.Fatalf("found %+v as this process's, and %+v as a peer's", found[id], found[id+1])
	}
	if records := found[id].Timeline().Ring.Recent(); len(records) != 1 || records[0].Call().Key != "k" {
		t.Errorf("the timeline has %+v", records)
	}
}
