// Package buffer gives the command's ranks memory on the host or on a GPU, which they
// fill and check in the same way. It imports call, cuda and share.
package buffer

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"dfccl/gocore/call"
	"dfccl/gocore/cuda"
	"dfccl/gocore/share"
)

// A Device is where a rank's buffers are: a GPU, with one stream, or the host.
type Device struct {
	Context cuda.Context // Zero on the host.
	ordinal int
	stream  cuda.Stream
}

// Open takes a GPU's ordinal, or a negative number for the host.
func Open(ordinal int) (d *Device, err error) {
	d = &Device{ordinal: ordinal}
	if !d.onGPU() {
		return d, nil
	}
	if d.Context, err = cuda.Primary(ordinal); err != nil {
		return nil, err
	}
	d.stream, err = d.Context.NewStream()
	return d, err
}

func (d *Device) onGPU() bool { return d.ordinal >= 0 }

// Place makes c an operation on the device's memory and stream.
func (d *Device) Place(c *call.Call) {
	c.Memory, c.Stream = call.Host, call.NoStream
	if d.onGPU() {
		c.Memory, c.Stream = call.Device, uintptr(d.stream)
	}
}

// Wait returns once the operations on the stream have ended.
func (d *Device) Wait() error {
	if !d.onGPU() {
		return nil
	}
	return d.Context.SyncStream(d.stream)
}

// A Buffer lasts as long as the process, so that no peer is left mapping freed memory.
type Buffer struct {
	// Bytes is the buffer itself on the host. For a GPU it is a copy.
	Bytes   []byte
	device  *Device
	address unsafe.Pointer
}

// New returns a buffer of at least one byte, with undefined contents.
func (d *Device) New(bytes int) (b *Buffer, err error) {
	b = &Buffer{device: d}
	if b.address, err = d.allocate(bytes); err != nil {
		return nil, fmt.Errorf("allocating a buffer of %d bytes: %w", bytes, err)
	}
	if d.onGPU() {
		b.Bytes = make([]byte, bytes)
	} else {
		b.Bytes = unsafe.Slice((*byte)(b.address), bytes)
	}
	return b, nil
}

// allocate returns the memory that operations use. A call carries either kind as a pointer.
func (d *Device) allocate(bytes int) (unsafe.Pointer, error) {
	if d.onGPU() {
		address, err := d.Context.Alloc(uint64(bytes))
		if err == nil {
			err = share.Register(address, false)
		}
		return unsafe.Add(nil, address), err
	}
	return unix.MmapPtr(-1, 0, nil, uintptr(bytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
}

// At returns an address for an operation. The host must not dereference it.
func (b *Buffer) At(offset int) unsafe.Pointer { return unsafe.Add(b.address, offset) }

// Upload makes the start of the buffer what Bytes holds.
func (b *Buffer) Upload(bytes int) error {
	if !b.device.onGPU() || bytes == 0 {
		return nil
	}
	return b.device.Context.Upload(cuda.Ptr(uintptr(b.address)), b.Bytes[:bytes], b.device.stream)
}

// Download makes the start of Bytes what the buffer holds.
func (b *Buffer) Download(bytes int) error {
	if !b.device.onGPU() || bytes == 0 {
		return nil
	}
	return b.device.Context.Download(b.Bytes[:bytes], cuda.Ptr(uintptr(b.address)), b.device.stream)
}
