package shm

import (
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Create returns a zeroed file of the given size, whose pages cost nothing until touched.
func Create(name string, size uint64) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("creating shared memory: %w", err)
	}
	file := os.NewFile(uintptr(fd), name)
	if err := file.Truncate(int64(size)); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("sizing shared memory: %w", err)
	}
	return file, nil
}

// Region is a mapping that lasts until its last holder releases it.
type Region struct {
	Bytes   []byte
	holders atomic.Int32
}

// Map maps size bytes of file, or fresh memory if file is nil. The caller is the first holder.
func Map(file *os.File, size uint64) (*Region, error) {
	fd, flags := -1, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS
	if file != nil {
		fd, flags = int(file.Fd()), unix.MAP_SHARED
	}
	bytes, err := unix.Mmap(fd, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes of shared memory: %w", size, err)
	}
	// A forked data loader must not keep the job's memory alive. It only costs
	// that if the kernel declines.
	_ = unix.Madvise(bytes, unix.MADV_DONTFORK)
	if file == nil {
		_ = unix.Madvise(bytes, unix.MADV_HUGEPAGE) // Scratch is swept whole, by a GPU too.
	}
	region := &Region{Bytes: bytes}
	region.Hold()
	return region, nil
}

// At returns the address at offset.
func (r *Region) At(offset uint64) unsafe.Pointer { return unsafe.Pointer(&r.Bytes[offset]) }

// Hold adds a holder. Only a holder may call it.
func (r *Region) Hold() { r.holders.Add(1) }

// Release ends the caller's hold.
func (r *Region) Release() {
	if r.holders.Add(-1) == 0 {
		_ = unix.Munmap(r.Bytes) // Fails only for a range that Mmap did not return.
	}
}
