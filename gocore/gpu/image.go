package gpu

import (
	"compress/gzip"
	"embed"
	"fmt"
	"io"

	"dfccl/gocore/cuda"
)

// The build puts the compiled kernels here.
//
//go:embed all:images
var images embed.FS

// imageFor returns the kernel for a device, and whether it may overlap the kernel
// ahead of it. Machine code runs on any GPU of its major version, and the driver
// compiles the PTX for the rest.
func imageFor(device cuda.Device) (image []byte, overlaps bool, err error) {
	if device.Major < 8 {
		return nil, false, fmt.Errorf("GPU %d (%s) has compute capability %d.%d, and dfccl needs 8.0 or later",
			device.Ordinal, device.Name, device.Major, device.Minor)
	}
	overlaps = device.Major >= 9
	file, err := images.Open(fmt.Sprintf("images/sm_%d0.cubin.gz", device.Major))
	if err != nil {
		overlaps = false
		if file, err = images.Open("images/compute_80.ptx.gz"); err != nil {
			return nil, false, fmt.Errorf("this build has no kernel for GPU %d (%s)", device.Ordinal, device.Name)
		}
	}
	reader, err := gzip.NewReader(file)
	if err != nil {
		return nil, false, err
	}
	image, err = io.ReadAll(reader)
	return image, overlaps, err
}
