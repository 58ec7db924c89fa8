// Package fabrictest builds the strict plugin: an NCCL network plugin over TCP that
// injects retries, and aborts the process on a breach of the contract. It works between
// processes, over loopback or the interface named in STRICT_NET_IFNAME.
// Only tests may import this package. It imports nothing from the project.
package fabrictest

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>
*/
import "C"

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"unsafe"
)

// Options shape a plugin. A zero stands for the default.
type Options struct {
	Version  int // 12
	Devices  int // 2
	MaxBytes int // 100,000: its maxP2pBytes
	Requests int // 5: with so many on a connection, it says "try again"
	Fuse     bool
	GPU      bool // it takes "GPU" memory, and holds back what arrives there until a flush
	Offload  bool // it claims to need NCCL's kernels
}

// Plugin is the path of a built plugin, fit for NCCL_NET_PLUGIN.
type Plugin string

// Build compiles a plugin as dir/libnccl-net-strict.so. Each has its own state.
func Build(dir string, o Options) (Plugin, error) {
	_, here, _, _ := runtime.Caller(0)
	path := filepath.Join(dir, "libnccl-net-strict.so")
	args := []string{"-shared", "-fPIC", "-pthread", "-o", path, filepath.Join(here, "../../testdata/strict.c")}
	bit := map[bool]int{true: 1}
	for macro, value := range map[string]int{
		"VERSION": o.Version, "DEVICES": o.Devices, "MAX_BYTES": o.MaxBytes, "REQUESTS": o.Requests,
		"FUSE": bit[o.Fuse], "GPU": bit[o.GPU], "OFFLOAD": bit[o.Offload],
	} {
		if value != 0 {
			args = append(args, fmt.Sprintf("-D%s=%d", macro, value))
		}
	}
	if output, err := exec.Command("cc", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the strict plugin: %w\n%s", err, output)
	}
	return Plugin(path), nil
}

// Word returns one of the plugin's variables in this process, named without "strict_".
// Of those that are no counts or faults, gpu_offset is added to a GPU address to reach
// its memory, and stuck holds up every close.
func (p Plugin) Word(name string) *atomic.Int64 { return (*atomic.Int64)(p.symbol(name)) }

// ByDevice returns "sent" or "received", in bytes, for the first n devices.
func (p Plugin) ByDevice(name string, n int) []int64 {
	words, bytes := unsafe.Slice(p.Word(name), n), make([]int64, n)
	for i := range bytes {
		bytes[i] = words[i].Load()
	}
	return bytes
}

func (p Plugin) symbol(name string) unsafe.Pointer {
	path, symbol := C.CString(string(p)), C.CString("strict_"+name)
	defer C.free(unsafe.Pointer(path))
	defer C.free(unsafe.Pointer(symbol))
	if library := C.dlopen(path, C.RTLD_NOW); library != nil {
		if word := C.dlsym(library, symbol); word != nil {
			return word
		}
	}
	panic(fmt.Sprintf("%s has no variable %s", p, name))
}
