package comm

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
	"dfccl/gocore/timeline"
)

func TestTraceIsWrittenBesideTheMonitor(t *testing.T) {
	comms, directory := open(t, 8, apart), t.TempDir()
	for _, c := range comms {
		request := sum("", filled(1, 1))
		for range timeline.Records {
			c.process.board.Ring().Begin(&request, 1, c.place.Rank, 0, 1).End(nil)
		}
	}
	written := func() bool {
		paths, _ := filepath.Glob(filepath.Join(directory, "*.json"))
		if len(paths) != 1 {
			return false
		}
		text, _ := os.ReadFile(paths[0])
		return json.Valid(text)
	}
	c := comms[0]
	c.process.mu.Lock()
	c.settings.Trace = directory
	_ = c.table.Fail(fault.New(fault.Mismatch, "ranks disagree"))
	c.process.noticeFailures()
	c.process.mu.Unlock()
	if written() {
		t.Error("the heartbeat waited for the trace")
	}
	if _ = c.Close(); !written() {
		t.Error("Close did not wait for the trace")
	}
}

// One process is in three groups, and its peer in the last can learn of the others only from it.
func TestFirstCauseIsPassedOn(t *testing.T) {
	for name, leave := range map[string]func(*Comm){
		"close": func(c *Comm) { _ = c.Close() },
		"hurried close": func(c *Comm) {
			start(t, c, transfer(plan.Send, 1, 0, filled(stagedCount, 1)))
			c.interrupt = func() bool { return true }
			_ = c.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			first := open(t, 2, apart)
			second, third := open(t, 2, beside(first[0])), open(t, 2, beside(first[0]))
			_ = first[1].table.Fail(fault.New(fault.Timeout, "the first cause"))
			first[0].process.settleFailures()
			succeeds(t, second[1].Abort())
			leave(third[0])
			fails(t, meet(third[1], ""), fault.Peer, "rank 0", earlier+"the first cause")
		})
	}
}

func TestLogSurvivesAClosedPipe(t *testing.T) {
	if os.Getenv("LOG_ONLY") != "" {
		logger.Print("a stall")
		return
	}
	read, write, err := os.Pipe()
	succeeds(t, errors.Join(err, read.Close()))
	defer write.Close()
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env, child.Stderr = append(os.Environ(), "LOG_ONLY=1"), write
	succeeds(t, child.Run())
}
