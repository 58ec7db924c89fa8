package comm

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"dfccl/gocore/fault"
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
