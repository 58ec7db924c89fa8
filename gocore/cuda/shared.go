package cuda

// #include "calls.h"
import "C"

import "unsafe"

// Granularity is what the size of shared memory must be a multiple of.
func (c Context) Granularity() (uint64, error) {
	return value[uint64](C.dfcu_granularity(c.handle, C.CUdevice(c.Ordinal)))
}

// CreateShared allocates device memory, with undefined contents, that any process
// can map. The caller owns the close-on-exec descriptor. The memory lasts until
// the last copy of that is closed and the last mapping is gone.
func (c Context) CreateShared(n uint64) (fd int, err error) {
	fd, err = value[int](C.dfcu_create_shared(c.handle, C.CUdevice(c.Ordinal), C.size_t(n)))
	if err != nil {
		return -1, err
	}
	return fd, nil
}

// MapShared maps allocations of each bytes back to back, for this device to read
// and write. It fails, leaving nothing mapped, if one is on a device that this one
// cannot reach. The descriptors stay the caller's.
func (c Context) MapShared(fds []int, each uint64) (Ptr, error) {
	narrow := make([]C.int, len(fds))
	for i, fd := range fds {
		narrow[i] = C.int(fd)
	}
	return value[Ptr](C.dfcu_map_shared(c.handle, C.CUdevice(c.Ordinal), unsafe.SliceData(narrow),
		C.size_t(len(fds)), C.size_t(each)))
}

// UnmapShared undoes a MapShared of count descriptors. It does not wait for
// kernels: the caller must know that none still uses the range.
func (c Context) UnmapShared(p Ptr, count int, each uint64) error {
	return check(C.dfcu_unmap_shared(c.handle, C.CUdeviceptr(p), C.size_t(count), C.size_t(each)))
}
