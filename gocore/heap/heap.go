package heap

import (
	"cmp"
	"os"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"dfccl/gocore/fault"
	"dfccl/gocore/shm"
)

// MaxBytes bounds a process's heap.
const MaxBytes = 1 << 40

// block is one allocation.
type block struct {
	bytes  []byte
	offset uint64 // In the file.
}

func (b *block) start() uintptr { return uintptr(unsafe.Pointer(&b.bytes[0])) }
func (b *block) end() uint64    { return b.offset + uint64(len(b.bytes)) }

var state struct {
	sync.RWMutex
	file      *os.File
	size      uint64 // It never shrinks, since a peer that read past the end would crash.
	byAddress []*block
	byOffset  []*block // With those that are being freed.
}

func open() (err error) {
	if state.file == nil {
		state.file, err = shm.Create("dfccl-heap", 0)
	}
	return err
}

// File returns the heap's file, which stays open for the life of the process.
func File() (*os.File, error) {
	state.Lock()
	defer state.Unlock()
	err := open()
	return state.file, err
}

// Alloc returns whole pages, whose contents are undefined.
func Alloc(bytes uint64) (unsafe.Pointer, error) {
	page := uint64(os.Getpagesize())
	length := (min(max(bytes, 1), MaxBytes+1) + page - 1) / page * page

	state.Lock()
	defer state.Unlock()
	if err := open(); err != nil {
		return nil, err
	}
	place, offset := firstFit(length)
	if offset+length > MaxBytes {
		return nil, fault.New(fault.Limit, "there is no room for %d bytes: a process may have %d of shareable host memory", bytes, uint64(MaxBytes))
	}
	if offset+length > state.size {
		if err := state.file.Truncate(int64(offset + length)); err != nil {
			return nil, fault.New(fault.System, "allocating %d bytes of shareable host memory: %v", bytes, err)
		}
		state.size = offset + length
	}
	mapped, err := unix.Mmap(int(state.file.Fd()), int64(offset), int(length), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fault.New(fault.System, "mapping %d bytes of shareable host memory: %v", bytes, err)
	}
	b := &block{mapped, offset}
	at, _ := search(b.start())
	state.byOffset, state.byAddress = slices.Insert(state.byOffset, place, b), slices.Insert(state.byAddress, at, b)
	return unsafe.Pointer(&mapped[0]), nil
}

func firstFit(length uint64) (place int, offset uint64) {
	for ; place < len(state.byOffset) && state.byOffset[place].offset-offset < length; place++ {
		offset = state.byOffset[place].end()
	}
	return place, offset
}

func search(address uintptr) (at int, isStart bool) {
	return slices.BinarySearchFunc(state.byAddress, address, func(b *block, address uintptr) int {
		return cmp.Compare(b.start(), address)
	})
}

// around returns the index of the block that holds an address, or -1.
func around(address uintptr) int {
	at, isStart := search(address)
	if isStart {
		return at
	}
	if at > 0 && address-state.byAddress[at-1].start() < uintptr(len(state.byAddress[at-1].bytes)) {
		return at - 1
	}
	return -1
}

// Locate returns where a buffer lies in the file, if one allocation holds all of it.
func Locate(address uintptr, bytes uint64) (offset uint64, ok bool) {
	state.RLock()
	defer state.RUnlock()
	at := around(address)
	if at < 0 {
		return 0, false
	}
	b := state.byAddress[at]
	offset = b.offset + uint64(address-b.start())
	return offset, bytes <= b.end()-offset
}

// Free frees an allocation. ours is false if the address is not in the heap.
func Free(address uintptr) (ours bool, err error) {
	b, err := take(address)
	if b == nil {
		return err != nil, err
	}
	_ = unix.Munmap(b.bytes) // Fails only for a range that Mmap did not return.
	// A kernel that cannot punch holes keeps the pages, for the next allocation.
	_ = unix.Fallocate(int(state.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(b.offset), int64(len(b.bytes)))

	state.Lock()
	defer state.Unlock()
	state.byOffset = slices.DeleteFunc(state.byOffset, func(other *block) bool { return other == b })
	return true, nil
}

// take hides a block from Locate, so that the slow part of freeing it holds up no operation.
func take(address uintptr) (*block, error) {
	state.Lock()
	defer state.Unlock()
	at := around(address)
	if at < 0 {
		return nil, nil
	}
	b := state.byAddress[at]
	if b.start() != address {
		return nil, fault.New(fault.Invalid, "%#x is not the start of its allocation", address)
	}
	state.byAddress = slices.Delete(state.byAddress, at, at+1)
	return b, nil
}
