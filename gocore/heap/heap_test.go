package heap

import (
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"dfccl/gocore/fault"
)

func alloc(t *testing.T, bytes uint64) []byte {
	t.Helper()
	start, err := Alloc(bytes)
	if err != nil {
		t.Fatal(err)
	}
	return unsafe.Slice((*byte)(start), bytes)
}

func address(buffer []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(buffer))) }

func free(t *testing.T, buffer []byte) {
	t.Helper()
	if ours, err := Free(address(buffer)); !ours || err != nil {
		t.Fatalf("freeing gave %t and %v", ours, err)
	}
}

func newView(t *testing.T) *View {
	t.Helper()
	file, err := File()
	if err != nil {
		t.Fatal(err)
	}
	fd, err := unix.Dup(int(file.Fd()))
	if err != nil {
		t.Fatal(err)
	}
	view := NewView(os.NewFile(uintptr(fd), "heap"))
	t.Cleanup(view.Close)
	return view
}

// seen returns a buffer as a peer sees it.
func seen(t *testing.T, view *View, buffer []byte) []byte {
	t.Helper()
	offset, ok := Locate(address(buffer), uint64(len(buffer)))
	start, length := view.Reach(offset + uint64(len(buffer)))
	if !ok || start == nil {
		t.Fatalf("located: %t, and mapped at %v", ok, start)
	}
	return unsafe.Slice((*byte)(start), length)[offset:][:len(buffer)]
}

func TestViewFollowsAllocations(t *testing.T) {
	view, random := newView(t), rand.New(rand.NewPCG(1, 2))
	var live, want [][]byte
	for i := range 300 {
		if len(live) > 0 && random.IntN(5) < 2 {
			at := random.IntN(len(live))
			free(t, live[at])
			live, want = slices.Delete(live, at, at+1), slices.Delete(want, at, at+1)
		} else {
			buffer := alloc(t, 1+random.Uint64N(20_000))
			copy(buffer, slices.Repeat([]byte{byte(i)}, len(buffer)))
			live, want = append(live, buffer), append(want, slices.Clone(buffer))
		}
		for at, buffer := range live {
			if string(seen(t, view, buffer)) != string(want[at]) {
				t.Fatalf("after step %d a peer sees other bytes in buffer %d", i, at)
			}
		}
	}
	for _, buffer := range live {
		free(t, buffer)
	}
}

func TestEarlierMappingOutlivesGrowth(t *testing.T) {
	view, small := newView(t), alloc(t, 8)
	defer free(t, small)
	before, large := seen(t, view, small), alloc(t, 3*leastView)
	defer free(t, large)
	small[0], large[len(large)-1] = 1, 2
	if after := seen(t, view, large); after[len(large)-1] != 2 || before[0] != 1 {
		t.Errorf("a peer sees %d and %d", before[0], after[len(large)-1])
	}
}

func TestFreeTakesPagesFromPeers(t *testing.T) {
	view, buffer := newView(t), alloc(t, 1<<20)
	if errors.Is(unix.Fallocate(int(view.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, 1), unix.ENOTSUP) {
		free(t, buffer)
		t.Skip("this kernel cannot punch holes")
	}
	copy(buffer, slices.Repeat([]byte{1}, len(buffer)))
	if slices.Contains(seen(t, view, buffer), 0) {
		t.Error("a peer does not see the bytes")
	}
	free(t, buffer)
	var file unix.Stat_t
	if err := unix.Fstat(int(view.file.Fd()), &file); err != nil || file.Blocks != 0 {
		t.Errorf("the file keeps %d blocks (%v)", file.Blocks, err)
	}
}

func TestOnlyWholeAllocationsCount(t *testing.T) {
	page := uint64(os.Getpagesize())
	buffer, elsewhere := alloc(t, page), make([]byte, 8)
	for bytes, want := range map[uint64]bool{page - 1: true, page: false, math.MaxUint64: false} {
		if _, ok := Locate(address(buffer)+1, bytes); ok != want {
			t.Errorf("%d bytes from the second were located: %t", bytes, ok)
		}
	}
	if ours, err := Free(address(buffer) + 1); !ours || fault.CodeOf(err) != fault.Invalid {
		t.Errorf("freeing the middle gave %t and %v", ours, err)
	}
	free(t, buffer)
	for _, other := range [][]byte{buffer, elsewhere, nil} {
		_, located := Locate(address(other), 1)
		if ours, err := Free(address(other)); located || ours || err != nil {
			t.Errorf("%#x was located: %t, and freeing it gave %t and %v", address(other), located, ours, err)
		}
	}
	for _, bytes := range []uint64{MaxBytes + 1, math.MaxUint64} {
		if _, err := Alloc(bytes); fault.CodeOf(err) != fault.Limit {
			t.Errorf("allocating %d bytes gave %v", bytes, err)
		}
	}
}
