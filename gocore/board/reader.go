package board

import (
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"io"
	"os"
	"time"
	"unsafe"

	"dfccl/gocore/timeline"
	"dfccl/gocore/waits"
)

// Reader is anyone else's side of a board. It serves one goroutine at a time.
type Reader struct {
	File    *os.File
	version uint64
	report  *waits.Report
}

func (r *Reader) decode(offset int64, into any) error {
	return binary.Read(io.NewSectionReader(r.File, offset, int64(binary.Size(into))), binary.NativeEndian, into)
}

// Silent returns how long the heartbeat has been missing, or 0 if the process is responding.
func (r *Reader) Silent(now time.Time) time.Duration {
	var h head
	if r.decode(0, &h) != nil || h.Beat == 0 {
		return 0
	}
	if silent := now.Sub(time.Unix(0, h.Beat)); silent >= Silence {
		return silent
	}
	return 0
}

// Report returns the latest report that could be read whole, which the caller must not
// change. Before the first it is empty.
func (r *Reader) Report() *waits.Report {
	const tries = 3
	for range tries {
		var h head
		var f frame
		if r.decode(0, &h) != nil || h.Version == r.version || r.decode(area(h.Version), &f) != nil {
			break
		}
		text, report := make([]byte, min(f.Bytes, MaxReport)), new(waits.Report)
		_, err := r.File.ReadAt(text, area(h.Version)+int64(unsafe.Sizeof(f)))
		if err == nil && crc32.ChecksumIEEE(text) == f.Sum && json.Unmarshal(text, report) == nil {
			r.version, r.report = h.Version, report
			break
		}
	}
	if r.report == nil {
		return &waits.Report{}
	}
	return r.report
}

// Timeline returns the process's share of a trace. What cannot be read is left out of it.
func (r *Reader) Timeline() timeline.Process {
	ring := new(timeline.Ring)
	_, _ = r.File.ReadAt(unsafe.Slice((*byte)(unsafe.Pointer(ring)), unsafe.Sizeof(*ring)), int64(unsafe.Offsetof(front{}.ring)))
	return timeline.Process{Report: r.Report(), Ring: ring}
}
