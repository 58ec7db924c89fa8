package gpu

import (
	"slices"

	"golang.org/x/sys/unix"

	"dfccl/gocore/task"
)

// perThreadStream is CU_STREAM_PER_THREAD, which names a different stream on each thread.
const perThreadStream = 2

// Identify names a stream of this context as the calling thread means it.
func (e *Engine) Identify(stream uintptr) task.Stream {
	s := task.Stream{Handle: stream, Device: e.Context.Ordinal}
	if stream == perThreadStream {
		s.Thread = unix.Gettid()
	}
	return s
}

// spinners counts the pending waits of each stream that waits with a kernel. Each such
// stream can keep a block resident, and enough of them would fill the GPU. So past a
// limit, a stream waits on a word and the engine's stand-in stream runs the kernel.
type spinners []spinner

type spinner struct {
	stream task.Stream
	waits  int
}

func (all spinners) find(s task.Stream) int {
	for i := range all {
		if all[i].stream == s {
			return i
		}
	}
	return -1
}

// admit reports whether a stream may wait for an entry with a kernel.
func (t *Team) admit(en *entry, s task.Stream) bool {
	if en.Captured {
		return true // The graph's branches choose their own streams.
	}
	e := t.engine
	if slices.Contains(en.spinners, s) {
		return true
	}
	// With the stand-in, the rank stays within its share of the GPU.
	full := func() bool { return e.spinners.find(s) < 0 && len(e.spinners) >= max(1, t.layout.Machine.Lanes-1) }
	if full() {
		if e.reapBlocking(); full() {
			return false
		}
	}
	if at := e.spinners.find(s); at >= 0 {
		e.spinners[at].waits++
	} else {
		e.spinners = append(e.spinners, spinner{s, 1})
	}
	en.spinners = append(en.spinners, s)
	return true
}

func (all *spinners) dismiss(en *entry) {
	for _, s := range en.spinners {
		at := all.find(s)
		if (*all)[at].waits--; (*all)[at].waits == 0 {
			*all = slices.Delete(*all, at, at+1)
		}
	}
	en.spinners = en.spinners[:0]
}
