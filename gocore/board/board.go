package board

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"dfccl/gocore/shm"
	"dfccl/gocore/timeline"
	"dfccl/gocore/waits"
)

const (
	// name changes with the layout.
	name = "dfccl-board-2"
	// MaxReport bounds a report's JSON.
	MaxReport = 16 << 20
	// Silence is how long a process may miss its heartbeat before it counts as not responding.
	Silence = time.Second
)

// After the front come two areas, which reports use in turn. So a writer that stops halfway
// leaves the last one whole.
type front struct {
	head
	ring timeline.Ring
}

type head struct {
	Beat    int64 // In Unix nanoseconds.
	Version uint64
	_       [48]byte
}

// frame precedes a report in its area.
type frame struct{ Bytes, Sum uint32 }

const frontBytes = int64(unsafe.Sizeof(front{}))

func area(version uint64) int64 { return frontBytes + int64(version%2)*(MaxReport+8) }

// Board is the owner's side. It lasts as long as the process.
type Board struct {
	File   *os.File
	front  *front
	posted []byte
}

// New makes a board.
func New() (*Board, error) {
	file, err := shm.Create(name, uint64(frontBytes))
	if err != nil {
		return nil, err
	}
	region, err := shm.Map(file, uint64(frontBytes))
	if err = errors.Join(err, file.Chmod(0o600)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	b := &Board{File: file, front: (*front)(region.At(0))}
	b.front.ring.Start()
	return b, nil
}

// Ring returns the timeline.
func (b *Board) Ring() *timeline.Ring { return &b.front.ring }

// Beat shows that the process is running.
func (b *Board) Beat(now time.Time) { atomic.StoreInt64(&b.front.Beat, now.UnixNano()) }

// Post replaces the report. It serves one goroutine at a time.
func (b *Board) Post(report *waits.Report) error {
	text, err := json.Marshal(report)
	if err != nil || bytes.Equal(text, b.posted) {
		return err
	}
	if len(text) > MaxReport {
		return fmt.Errorf("a report of %d bytes is past the limit of %d", len(text), MaxReport)
	}
	version := b.front.Version + 1
	framed, _ := binary.Append(nil, binary.NativeEndian, frame{uint32(len(text)), crc32.ChecksumIEEE(text)})
	if _, err := b.File.WriteAt(append(framed, text...), area(version)); err != nil {
		return err
	}
	b.posted = text
	atomic.StoreUint64(&b.front.Version, version)
	return nil
}
