package cuda_test

import (
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"dfccl/gocore/cuda"
)

// These tests hold the emulator to its model. If it were too forgiving, the tests
// that run on it would prove nothing.

const (
	probeThreads  = 128
	legacyStream  = cuda.Stream(0)
	residentLimit = 4
)

// A probe is a launch of tests/emulator/kernels/probe.cc, whose struct it mirrors.
type probe struct {
	gate, started, finished, sum, races atomic.Uint32
}

type prober struct {
	fixture
	kernel cuda.Function
}

func setUpProber(t *testing.T) prober {
	t.Helper()
	needEmulator(t)
	f := setUp(t)
	return prober{f, f.load("emulator_probe")}
}

// spin launches a kernel that stays resident until its gate is opened.
func (p prober) spin(blocks int, s cuda.Stream, overlap bool) *probe {
	page, address := p.pinnedPage()
	state := (*probe)(unsafe.Pointer(&page[0]))
	p.t.Cleanup(state.open)
	p.ok(p.Launch(p.kernel, blocks, probeThreads, s, unsafe.Pointer(&address), overlap))
	return state
}

func (p *probe) open() { p.gate.Store(1) }

func openAll(probes ...*probe) {
	for _, p := range probes {
		p.open()
	}
}

// settlesAt checks that a counter reaches a value and goes no further for a while.
func settlesAt(t *testing.T, counter *atomic.Uint32, want uint32) {
	t.Helper()
	for start := time.Now(); counter.Load() < want && time.Since(start) < 10*time.Second; {
		time.Sleep(time.Millisecond)
	}
	time.Sleep(30 * time.Millisecond)
	assert.Equal(t, want, counter.Load())
}

func TestFewBlocksAreResident(t *testing.T) {
	p := setUpProber(t)
	const blocks = 40
	wide := p.spin(blocks, p.stream, false)
	settlesAt(t, &wide.started, residentLimit)
	idle, err := p.StreamIdle(p.stream)
	p.ok(err)
	assert.False(t, idle)

	wide.open()
	p.ok(p.SyncStream(p.stream))
	assert.EqualValues(t, blocks, wide.finished.Load())
	assert.EqualValues(t, blocks*probeThreads*(probeThreads-1)/2, wide.sum.Load())
	// A block races in one thread if its fibers run downwards, and in all but one if upwards.
	assert.Greater(t, wide.races.Load(), uint32(blocks))
	assert.Less(t, wide.races.Load(), uint32(blocks*(probeThreads-1)))
}

func TestLegacyStreamOrdersBlockingStreamsOnly(t *testing.T) {
	p := setUpProber(t)
	p.makeCurrent()
	var blocking cuda.Stream
	p.ok(driver.Call("cuStreamCreate", uintptr(unsafe.Pointer(&blocking)), 0))
	first, second := p.spin(1, blocking, false), p.spin(1, legacyStream, false)
	third, apart := p.spin(1, blocking, false), p.spin(1, p.stream, false)
	defer openAll(first, second, third, apart)

	settlesAt(t, &apart.started, 1)
	settlesAt(t, &second.started, 0)
	first.open()
	settlesAt(t, &second.started, 1)
	settlesAt(t, &third.started, 0)
}

func TestOverlapStartsEarlyAndEndsInOrder(t *testing.T) {
	p := setUpProber(t)
	first, second, third := p.spin(1, p.stream, false), p.spin(1, p.stream, true), p.spin(1, p.stream, false)
	defer openAll(first, second, third)
	second.open()
	settlesAt(t, &second.started, 1)
	settlesAt(t, &second.finished, 0)
	settlesAt(t, &third.started, 0)
	first.open()
	settlesAt(t, &third.started, 1)
}

func TestFreeWaitsAndBlocksLaunches(t *testing.T) {
	p := setUpProber(t)
	nothing, other := p.load("nothing"), p.newStream()
	memory, err := p.Alloc(8)
	p.ok(err)
	resident := p.spin(1, p.stream, false)

	var returned atomic.Uint32
	background := func(call func() error) {
		go func() {
			assert.NoError(t, call())
			returned.Add(1)
		}()
	}
	launch := func() error { return p.Launch(nothing, 1, 64, other, unsafe.Pointer(new(uint64)), false) }

	background(p.Sync)
	settlesAt(t, &returned, 0)
	background(launch)
	settlesAt(t, &returned, 1)
	background(func() error { return p.Free(memory) })
	time.Sleep(200 * time.Millisecond)
	background(launch)
	settlesAt(t, &returned, 1)
	resident.open()
	settlesAt(t, &returned, 4)
}

func TestOneHardwareQueue(t *testing.T) {
	needEmulator(t)
	if !inChild(t, *library, []string{"CUDA_DEVICE_MAX_CONNECTIONS=1"}) {
		return
	}
	p := setUpProber(t)
	first, beside := p.spin(1, p.stream, false), p.spin(1, p.newStream(), false)
	second, behind := p.spin(1, p.stream, false), p.spin(1, p.newStream(), false)
	defer openAll(first, beside, second, behind)
	settlesAt(t, &beside.started, 1)
	settlesAt(t, &behind.started, 0)
	first.open()
	settlesAt(t, &behind.started, 1)
}

func TestUnsafeCallRuinsACapture(t *testing.T) {
	needEmulator(t)
	f := setUp(t)
	f.makeCurrent()
	var result uintptr
	f.ok(driver.Call("cuStreamBeginCapture_v2", uintptr(f.stream), 0))
	require.Error(t, driver.Call("cuMemAlloc_v2", uintptr(unsafe.Pointer(&result)), 8))
	_, _, err := f.Capture(f.stream)
	require.ErrorContains(t, err, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED")
	require.Error(t, driver.Call("cuStreamEndCapture", uintptr(f.stream), uintptr(unsafe.Pointer(&result))))
}

func TestAnotherProcessAndDevice(t *testing.T) {
	needEmulator(t)
	for _, access := range []string{"0", "1"} {
		t.Run(access, func(t *testing.T) {
			if isChild() {
				writeFromSecondDevice(t, access == "1")
				return
			}
			f := setUp(t)
			file := f.shared(f.granularity())
			inChild(t, *library, []string{"CUDA_EMULATOR_DEVICES=2", "CUDA_EMULATOR_PEER_ACCESS=" + access}, file)
			p, err := f.MapShared([]int{int(file.Fd())}, f.granularity())
			f.ok(err)
			assert.Equal(t, access == "1", string(f.download(p, 4)) == "peer")
			f.ok(f.UnmapShared(p, 1, f.granularity()))
		})
	}
}

func writeFromSecondDevice(t *testing.T, reachable bool) {
	t.Helper()
	assert.Equal(t, reachable, cuda.CanAccessPeer(1, 0))
	second, err := cuda.Primary(1)
	require.NoError(t, err)
	f := fixture{Context: second, t: t}
	p, err := f.MapShared([]int{3}, f.granularity())
	if !reachable {
		require.ErrorContains(t, err, "CUDA_ERROR_PEER_ACCESS_UNSUPPORTED")
		return
	}
	f.ok(err)
	f.ok(f.Upload(p, []byte("peer"), f.newStream()))
}
