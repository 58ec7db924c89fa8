package wire

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A bell wakes the threads that sleep on a node's sockets. Each has an eventfd of its
// own, so that none can swallow another's wake-up.
type bell struct {
	rings    atomic.Uint64
	sleepers atomic.Int32

	mu         sync.Mutex
	busy, idle []eventfd
	closed     bool
	inside     sync.WaitGroup
}

// open provides for one sleeper, which is then served even if descriptors run short.
func (b *bell) open() error {
	e, err := newEventfd()
	if err != nil {
		return fmt.Errorf("creating an eventfd: %w", err)
	}
	b.idle = append(b.idle, e)
	return nil
}

func (b *bell) ring() {
	if b.rings.Add(1); b.sleepers.Load() == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.busy {
		e.signal()
	}
	b.busy = b.busy[:0]
}

// sleep returns once rings is past mark, or fd is readable.
func (b *bell) sleep(mark uint64, fd int, most time.Duration) {
	b.sleepers.Add(1)
	defer b.sleepers.Add(-1)
	b.mu.Lock()
	if b.closed || b.rings.Load() != mark {
		b.mu.Unlock()
		return
	}
	var e eventfd
	if last := len(b.idle) - 1; last >= 0 {
		e, b.idle = b.idle[last], b.idle[:last]
	} else if e, _ = newEventfd(); e < 0 {
		most = min(most, time.Millisecond)
	}
	b.busy = append(b.busy, e)
	b.inside.Add(1)
	b.mu.Unlock()

	e.wait(fd, most)

	b.mu.Lock()
	defer b.mu.Unlock()
	b.busy = slices.DeleteFunc(b.busy, func(other eventfd) bool { return other == e })
	if e >= 0 {
		b.idle = append(b.idle, e)
	}
	b.inside.Done()
}

// trim gives back what a passing crowd of sleepers needed.
func (b *bell) trim() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ; len(b.idle) > 1; b.idle = b.idle[1:] {
		_ = unix.Close(int(b.idle[0]))
	}
}

// close returns when no thread sleeps, or will.
func (b *bell) close() {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	b.ring()
	b.inside.Wait()
	for _, e := range b.idle {
		_ = unix.Close(int(e))
	}
}

type eventfd int

func newEventfd() (eventfd, error) {
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	return eventfd(fd), nil
}

func (e eventfd) signal() { _, _ = unix.Write(int(e), []byte{1, 7: 0}) }

// wait also returns when other is readable.
func (e eventfd) wait(other int, most time.Duration) {
	fds := [...]unix.PollFd{{Fd: int32(e), Events: unix.POLLIN}, {Fd: int32(other), Events: unix.POLLIN}}
	timeout := unix.NsecToTimespec(int64(max(most, 0)))
	if _, _ = unix.Ppoll(fds[:], &timeout, nil); fds[0].Revents != 0 {
		var count [8]byte
		_, _ = unix.Read(int(e), count[:])
	}
}
