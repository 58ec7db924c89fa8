package cuda_test

import (
	"runtime"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"dfccl/gocore/cuda"
)

func TestDevices(t *testing.T) {
	devices, err := cuda.Devices()
	require.NoError(t, err)
	t.Logf("driver %d: %+v", cuda.DriverVersion(), devices)
	assert.GreaterOrEqual(t, cuda.DriverVersion(), 12000)
	assert.NotEmpty(t, devices[0].Name)
	assert.NotZero(t, devices[0].UUID)
	assert.NotZero(t, devices[0].Major)
	assert.NotZero(t, devices[0].SMs)
	assert.Regexp(t, `^[0-9A-F]+:[0-9A-F]{2}:[0-9A-F]{2}\.0$`, devices[0].PCIBusID)
	_, err = cuda.Primary(len(devices))
	assert.ErrorContains(t, err, "there is no GPU")
}

func TestNoLibraryOrNoDevice(t *testing.T) {
	needEmulator(t)
	for name, path := range map[string]string{"library": "none", "device": *library} {
		t.Run(name, func(t *testing.T) {
			if !inChild(t, path, []string{"CUDA_VISIBLE_DEVICES="}) {
				return
			}
			require.ErrorIs(t, cuda.Init(), cuda.ErrUnavailable)
			_, err := cuda.Primary(0)
			require.ErrorIs(t, err, cuda.ErrUnavailable)
			assert.False(t, cuda.CanAccessPeer(0, 1))
			none, ok := cuda.Current()
			assert.False(t, ok)
			require.ErrorContains(t, none.Sync(), "cuCtxPushCurrent")
			p, _ := none.Inspect(4096, 0)
			assert.Zero(t, p)
		})
	}
}

func TestThreadKeepsItsContext(t *testing.T) {
	f := setUp(t)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	f.ok(f.Sync())
	_, ok := cuda.Current()
	assert.False(t, ok)

	f.makeCurrent()
	f.ok(f.Sync())
	current, _ := cuda.Current()
	assert.Equal(t, f.Context, current)
}

func TestErrorsNameTheCall(t *testing.T) {
	_, err := setUp(t).Alloc(1 << 50)
	assert.ErrorContains(t, err, "cuMemAlloc_v2: CUDA_ERROR_OUT_OF_MEMORY")
}

func TestCopies(t *testing.T) {
	f := setUp(t)
	p := f.alloc(6)
	f.ok(f.Upload(p, []byte("abcdef"), f.stream))
	f.ok(f.Upload(p, nil, f.stream))
	f.ok(f.Zero(p+2, 2, f.stream))
	assert.Equal(t, []byte("ab\x00\x00ef"), f.download(p, 6))
	idle, err := f.StreamIdle(f.stream)
	f.ok(err)
	assert.True(t, idle)
}

func TestInspect(t *testing.T) {
	f := setUp(t)
	f.makeCurrent()
	var managed, pooled cuda.Ptr
	const attachGlobal = 1
	f.ok(driver.Call("cuMemAllocManaged", uintptr(unsafe.Pointer(&managed)), 1024, attachGlobal))
	f.ok(driver.Call("cuMemAllocAsync", uintptr(unsafe.Pointer(&pooled)), 1024, uintptr(f.stream)))
	page, pinned := f.pinnedPage()

	ids := []uint64{0}
	for _, want := range []cuda.Pointer{
		{Kind: cuda.OnDevice, Start: f.alloc(1024), Size: 1024},
		{Kind: cuda.OnDevice, Start: f.alloc(3 << 20), Size: 3 << 20},
		{Kind: cuda.OnDevice, Start: pooled, Size: 1024},
		{Kind: cuda.Managed, Start: managed, Size: 1024},
		{Kind: cuda.Pinned, Start: pinned, Size: uint64(len(page))},
	} {
		first, last := f.Inspect(want.Start, want.Start+cuda.Ptr(want.Size-1))
		assert.NotContains(t, ids, first.ID)
		want.ID, ids = first.ID, append(ids, first.ID)
		assert.Equal(t, want, first)
		assert.Equal(t, want, last)
	}
	null, stack := f.Inspect(0, cuda.Ptr(uintptr(unsafe.Pointer(&managed))))
	assert.Zero(t, null)
	assert.Zero(t, stack)

	f.ok(driver.Call("cuMemFreeAsync", uintptr(pooled), uintptr(f.stream)))
	f.ok(f.Free(managed))
}

func TestSharedMemory(t *testing.T) {
	f := setUp(t)
	each := f.granularity()
	a, b := f.shared(each), f.shared(each)
	flags, err := unix.FcntlInt(a.Fd(), unix.F_GETFD, 0)
	f.ok(err)
	assert.NotZero(t, flags&unix.FD_CLOEXEC)

	both, err := f.MapShared([]int{int(a.Fd()), int(b.Fd())}, each)
	f.ok(err)
	second, err := f.MapShared([]int{int(b.Fd())}, each)
	f.ok(err)
	f.ok(a.Close())
	f.ok(b.Close())

	seam := both + cuda.Ptr(each)
	f.ok(f.Upload(seam-2, []byte("abcd"), f.stream))
	assert.Equal(t, []byte("cd"), f.download(second, 2))
	before, after := f.Inspect(seam-1, seam)
	assert.Equal(t, cuda.Pointer{Kind: cuda.OnDevice, Start: both, Size: 2 * each, ID: before.ID}, before)
	assert.Equal(t, cuda.Pointer{Kind: cuda.OnDevice, Start: both, Size: 2 * each, ID: after.ID}, after)

	f.ok(f.UnmapShared(both, 2, each))
	f.ok(f.UnmapShared(second, 1, each))
	gone, _ := f.Inspect(both, 0)
	assert.Zero(t, gone)
}

func TestFailedMapLeavesNothing(t *testing.T) {
	needEmulator(t)
	f := setUp(t)
	f.makeCurrent()
	freeMemory := func() (free uint64) {
		f.ok(driver.Call("cuMemGetInfo_v2", uintptr(unsafe.Pointer(&free)), 0))
		return free
	}
	each := f.granularity()
	fds := []int{int(f.shared(each).Fd()), -1}
	before := freeMemory()
	_, err := f.MapShared(fds, each)
	require.ErrorContains(t, err, "cuMemImportFromShareableHandle")
	assert.Equal(t, before, freeMemory())
}

func TestHotCallsDoNotAllocate(t *testing.T) {
	f := setUp(t)
	nothing, p := f.load("nothing"), f.alloc(8)
	var err error
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		arg := struct{ p cuda.Ptr }{p}
		f.Inspect(p, p+1)
		if _, _, err = f.Capture(f.stream); err == nil {
			err = f.Launch(nothing, 1, 64, f.stream, unsafe.Pointer(&arg), true)
		}
	}))
	f.ok(err)
	f.ok(f.SyncStream(f.stream))
}

func TestCapture(t *testing.T) {
	f := setUp(t)
	f.makeCurrent()
	p, other := f.alloc(4), f.newStream()
	_, err := f.Attach(f.stream)
	require.ErrorContains(t, err, "CUDA_ERROR_ILLEGAL_STATE")

	const globalMode = 0
	f.ok(driver.Call("cuStreamBeginCapture_v2", uintptr(f.stream), globalMode))
	id, capturing, err := f.Capture(f.stream)
	f.ok(err)
	assert.True(t, capturing)
	assert.NotZero(t, id)
	life, err := f.Attach(f.stream)
	f.ok(err)
	f.ok(f.Zero(p, 2, f.stream))

	// None of this may ruin the capture.
	f.load("nothing")
	f.alloc(8)
	f.pinnedPage()
	mapped, err := f.MapShared([]int{int(f.shared(f.granularity()).Fd())}, f.granularity())
	f.ok(err)
	f.ok(f.UnmapShared(mapped, 1, f.granularity()))
	f.ok(f.Upload(p, []byte("abcd"), other))
	_, err = f.StreamIdle(other)
	f.ok(err)

	var graph, executable uintptr
	f.ok(driver.Call("cuStreamEndCapture", uintptr(f.stream), uintptr(unsafe.Pointer(&graph))))
	_, capturing, err = f.Capture(f.stream)
	f.ok(err)
	assert.False(t, capturing)
	f.ok(driver.Call("cuGraphInstantiateWithFlags", uintptr(unsafe.Pointer(&executable)), graph, 0))
	f.ok(driver.Call("cuGraphDestroy", graph))
	assert.Equal(t, []byte("abcd"), f.download(p, 4))
	f.ok(driver.Call("cuGraphLaunch", executable, uintptr(f.stream)))
	assert.Equal(t, []byte("\x00\x00cd"), f.download(p, 4))

	assert.False(t, life.Ended())
	f.ok(driver.Call("cuGraphExecDestroy", executable))
	require.Eventually(t, life.Ended, 10*time.Second, time.Millisecond)
	life.Free()
}
