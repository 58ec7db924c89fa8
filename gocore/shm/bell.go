package shm

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	futexWait = 0
	futexWake = 1
)

// Bell lets threads of any process sleep until memory has changed. A sleeper
// calls Listen, looks at the memory once more, and then calls Sleep. A writer
// stores and then calls Ring, which is one load while nobody listens.
type Bell struct {
	word atomic.Uint32 // Odd while somebody listens.
}

// Listen returns the token for Sleep.
func (b *Bell) Listen() uint32 { return b.word.Or(1) | 1 }

// Sleep returns once the bell has rung since Listen, or after limit, or for no reason.
func (b *Bell) Sleep(token uint32, limit time.Duration) {
	timeout := unix.NsecToTimespec(int64(limit))
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(b)), futexWait,
		uintptr(token), uintptr(unsafe.Pointer(&timeout)), 0, 0)
}

// Ring wakes every listener.
func (b *Bell) Ring() {
	if word := b.word.Load(); word&1 != 0 && b.word.CompareAndSwap(word, word+1) {
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(b)), futexWake, math.MaxInt32)
	}
}

// Yield offers the core to another thread, which may be the rank that the caller waits for.
func Yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// Nap sleeps with a finer grain than the runtime's timers have. Below that of the
// kernel's it only yields.
func Nap(pause time.Duration) {
	if pause < 20*time.Microsecond {
		Yield()
		return
	}
	var silent Bell
	silent.Sleep(0, pause)
}
