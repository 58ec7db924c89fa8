package cuda_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"dfccl/gocore/cuda"
	"dfccl/gocore/cuda/cudatest"
)

var (
	onGPU   = flag.Bool("gpu", false, "test against the real driver, and not the emulator")
	library = flag.String("library", "", "the driver to open: a path, or none (set by inChild)")

	driver cudatest.Driver
)

func TestMain(m *testing.M) {
	flag.Parse()
	if !*onGPU && runtime.GOARCH != "amd64" {
		fmt.Println("skipped: the emulator needs x86-64")
		return
	}
	if err := openDriver(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

func openDriver() (err error) {
	switch {
	case *library == "none":
		return nil
	case *onGPU:
		*library = "libcuda.so.1"
	case *library == "":
		const out = "../../build/emulator-probe"
		build := exec.Command("make", "-s", "-C", "../../tests/emulator", "KERNELS=probe", "OUT="+out)
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("building the emulator: %w\n%s", err, output)
		}
		*library = filepath.Join(out, "libcuda.so.1")
	}
	driver, err = cudatest.Open(*library)
	return err
}

// inChild runs the calling test again in a process with other settings, and
// reports whether this is that process. The files become descriptors 3 and up.
func inChild(t *testing.T, library string, env []string, files ...*os.File) bool {
	t.Helper()
	if isChild() {
		return true
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m", "-library="+library)
	child.Env = append(append(os.Environ(), "CUDA_TEST_CHILD=1"), env...)
	child.ExtraFiles = files
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return false
}

func isChild() bool { return os.Getenv("CUDA_TEST_CHILD") != "" }

func needEmulator(t *testing.T) {
	t.Helper()
	if *onGPU {
		t.Skip("needs the emulator")
	}
}

// A fixture is the first GPU, and a stream on it.
type fixture struct {
	cuda.Context
	t      *testing.T
	stream cuda.Stream
}

func setUp(t *testing.T) fixture {
	t.Helper()
	context, err := cuda.Primary(0)
	require.NoError(t, err)
	f := fixture{Context: context, t: t}
	f.stream = f.newStream()
	return f
}

func (f fixture) ok(err error) {
	f.t.Helper()
	require.NoError(f.t, err)
}

func (f fixture) newStream() cuda.Stream {
	s, err := f.NewStream()
	f.ok(err)
	return s
}

// makeCurrent prepares the test's goroutine for driver.Call.
func (f fixture) makeCurrent() {
	runtime.LockOSThread()
	var handle uintptr
	f.ok(driver.Call("cuDevicePrimaryCtxRetain", uintptr(unsafe.Pointer(&handle)), uintptr(f.Ordinal)))
	f.ok(driver.Call("cuCtxSetCurrent", handle))
	f.t.Cleanup(func() {
		f.ok(driver.Call("cuCtxSetCurrent", 0))
		runtime.UnlockOSThread()
	})
}

func (f fixture) alloc(n uint64) cuda.Ptr {
	p, err := f.Alloc(n)
	f.ok(err)
	f.t.Cleanup(func() { f.ok(f.Free(p)) })
	return p
}

func (f fixture) pinnedPage() ([]byte, cuda.Ptr) {
	page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANON)
	f.ok(err)
	p, err := f.Pin(page)
	f.ok(err)
	f.t.Cleanup(func() {
		f.ok(f.Unpin(page))
		f.ok(unix.Munmap(page))
	})
	return page, p
}

func (f fixture) download(p cuda.Ptr, n int) []byte {
	data := make([]byte, n)
	f.ok(f.Download(data, p, f.stream))
	return data
}

func (f fixture) shared(size uint64) *os.File {
	fd, err := f.CreateShared(size)
	f.ok(err)
	file := os.NewFile(uintptr(fd), "device memory")
	f.t.Cleanup(func() { _ = file.Close() })
	return file
}

func (f fixture) granularity() uint64 {
	size, err := f.Granularity()
	f.ok(err)
	return size
}

const nothingPTX = `.version 7.0
.target sm_75
.address_size 64
.visible .entry nothing(.param .u64 unused) { ret; }
`

func (f fixture) load(name string) cuda.Function {
	module, err := f.Load([]byte(nothingPTX))
	f.ok(err)
	function, err := f.Function(module, name)
	f.ok(err)
	return function
}
