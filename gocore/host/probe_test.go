package host

import (
	"errors"
	"os"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"dfccl/gocore/call"
	"dfccl/gocore/shm"
)

func TestProbe(t *testing.T) {
	page := uint64(os.Getpagesize())
	region, err := shm.Map(nil, 3*page)
	if err != nil {
		t.Fatal(err)
	}
	defer region.Release()
	region.Bytes[1] = 0x55
	if err := errors.Join(
		unix.Mprotect(region.Bytes[page:2*page], unix.PROT_READ), unix.Mprotect(region.Bytes[2*page:], unix.PROT_NONE),
	); err != nil {
		t.Fatal(err)
	}
	start := unsafe.Pointer(&region.Bytes[1])
	for _, c := range []struct {
		in, out uint64
		says    string
	}{{2*page - 1, page - 1, ""}, {2 * page, 1, "the input is not readable"}, {1, page, "the output is not writable"}} {
		err := Probe(&call.Call{Input: start, InputBytes: c.in, Output: start, OutputBytes: c.out})
		if (err == nil) != (c.says == "") || err != nil && !strings.Contains(err.Error(), c.says) {
			t.Errorf("%d bytes in and %d out: got %v, want %q", c.in, c.out, err, c.says)
		}
	}
	if region.Bytes[1] != 0x55 {
		t.Error("probing changed the output")
	}
}
