package fabric

/*
#cgo CFLAGS: -std=gnu23
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "calls.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"unsafe"
)

const (
	handleBytes = C.NET_HANDLE_BYTES
	window      = C.NET_REQUESTS // what every plugin must allow at once on a connection
)

// An object is the plugin's name for a listener, a connection, a registration or a request.
// From a call that may not be ready, zero means "ask again".
type object = C.uintptr_t

type plugin struct {
	net        C.Net
	name, file string
}

var errAbsent = errors.New("no such library")

// A refusal is a call's failure.
type refusal struct {
	call string
	code C.int
	said []string
}

func (r *refusal) Error() string {
	kinds := []string{C.NET_CUDA: "CUDA error", "system error", "internal error", "invalid argument",
		"invalid usage", "remote error"}
	kind := fmt.Sprint("error ", r.code)
	if r.code > 0 && int(r.code) < len(kinds) {
		kind = kinds[r.code]
	}
	return strings.Join(append([]string{fmt.Sprintf("the network plugin's %s failed: %s", r.call, kind)}, r.said...), "; ")
}

// transient tells a lack of resources or of a peer from a mistake.
func transient(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && (r.code == C.NET_SYSTEM || r.code == C.NET_REMOTE)
}

func check(call string, code C.int) error {
	if code == C.NET_OK || code == C.NET_LATER { // The results say whether it is ready.
		return nil
	}
	return &refusal{call, code, takeLog()}
}

func value(call string, a C.Answer) (object, error) {
	if err := check(call, a.code); err != nil {
		return 0, err
	}
	return a.value, nil
}

func beVerbose() { C.dfnet_be_verbose() }

// takeLog returns what any plugin of the process has logged since the last call.
func takeLog() []string {
	text := C.dfnet_take_log()
	defer C.free(unsafe.Pointer(text))
	return strings.FieldsFunc(C.GoString(text), func(r rune) bool { return r == '\n' })
}

// load opens a library, or for "" the program itself.
func load(file string) (*plugin, error) {
	cFile := C.CString(file)
	defer C.free(unsafe.Pointer(cFile))
	loaded := C.dfnet_load(cFile)
	switch reason := C.GoString(&loaded.reason[0]); {
	case strings.HasPrefix(reason, file+": ") && strings.Contains(reason, "No such file"):
		return nil, errAbsent
	case reason != "":
		return nil, errors.New(reason)
	case loaded.net.table == nil:
		return nil, fmt.Errorf("it exports none of ncclNetPlugin_v%d to _v%d", C.OLDEST_VERSION, C.NEWEST_VERSION)
	}
	return &plugin{net: loaded.net, name: C.GoString(loaded.net.table.name), file: file}, nil
}

// Before v11 a plugin has no contexts, and may be started only once in a process.
var (
	starting sync.Mutex
	started  = map[*C.NetTable]error{}
)

func (p *plugin) start() error {
	starting.Lock()
	defer starting.Unlock()
	err, done := started[p.net.table]
	if !done {
		p.net.context, err = value("init", C.dfnet_init(p.net, C.uint64_t(rand.Uint64())))
	}
	p.name = C.GoString(p.net.table.name) // Some fill in their table only now.
	if p.version() < 11 {
		started[p.net.table] = err
	}
	return err
}

func (p *plugin) finish() error {
	starting.Lock()
	defer starting.Unlock()
	return check("finalize", C.dfnet_finalize(p.net))
}

func (p *plugin) version() int { return int(p.net.version) }

func (p *plugin) count() (int, error) {
	n, err := value("devices", C.dfnet_devices(p.net))
	return int(n), err
}

// maxCollBytes is left out: it bounds only the reductions that a switch does, through
// another table. All of our transfers are what the plugin calls point-to-point.
func (p *plugin) describe(index int) (Device, error) {
	d := C.dfnet_describe(p.net, C.int(index))
	if err := check("getProperties", d.code); err != nil {
		return Device{}, err
	}
	device := Device{
		Name:     C.GoString(d.facts.name),
		Megabits: int(d.facts.megabits),
		TakesGPU: d.facts.memory_kinds&C.NET_GPU_MEMORY != 0,
		index:    index,
		path:     C.GoString(d.facts.pci_path),
		port:     [2]uint64{uint64(d.facts.guid), uint64(d.facts.port)},
		limit:    int(min(d.p2p_bytes, largestPiece)),
		offload:  d.facts.offload != 0,
	}
	for i := range min(int(d.members.count), len(d.members.devices)) {
		device.members = append(device.members, int(d.members.devices[i]))
	}
	return device, nil
}

func (p *plugin) fuses() bool { return p.net.table.fuse != nil }

func (p *plugin) fuse(indices []int) (Device, error) {
	members := C.NetMembers{count: C.int(len(indices))}
	for i, index := range indices {
		members.devices[i] = C.int(index)
	}
	index, err := value("makeVDevice", C.dfnet_fuse(p.net, members))
	if err != nil {
		return Device{}, err
	}
	return p.describe(int(index))
}

// An address is where a listener is found. It lives in C's heap, since the plugin
// keeps the state of a connect in it, and may point to it between calls.
type address = *[handleBytes]byte

func newAddress() address   { return address(C.calloc(1, handleBytes)) }
func freeAddress(a address) { C.free(unsafe.Pointer(a)) }

func (p *plugin) listen(d Device, a address) (object, error) {
	return value("listen", C.dfnet_listen(p.net, C.int(d.index), unsafe.Pointer(a)))
}

func (p *plugin) connect(d Device, a address) (object, error) {
	return value("connect", C.dfnet_connect(p.net, C.int(d.index), unsafe.Pointer(a)))
}

func (p *plugin) accept(listener object) (object, error) {
	return value("accept", C.dfnet_accept(p.net, listener))
}

func (p *plugin) close(comm object, sends bool) error {
	return check("close", C.dfnet_close(p.net, comm, C.bool(sends)))
}

func (p *plugin) closeListener(listener object) error {
	return check("closeListen", C.dfnet_close_listener(p.net, listener))
}

// The caller keeps data reachable for as long as the plugin uses it. Go's heap does not move.
func start(data []byte) C.uintptr_t {
	return C.uintptr_t(uintptr(unsafe.Pointer(unsafe.SliceData(data))))
}

// Zero is a valid key.
func (p *plugin) register(comm object, data []byte, onGPU bool) (key object, err error) {
	kind := C.int(C.NET_HOST_MEMORY)
	if onGPU {
		kind = C.NET_GPU_MEMORY
	}
	return value("regMr", C.dfnet_register(p.net, comm, start(data), C.size_t(len(data)), kind))
}

func (p *plugin) deregister(comm, key object) error {
	return check("deregMr", C.dfnet_deregister(p.net, comm, key))
}

func (p *plugin) transfer(comm object, sends bool, data []byte, key object) (object, error) {
	if sends {
		return value("isend", C.dfnet_send(p.net, comm, start(data), C.size_t(len(data)), key))
	}
	return value("irecv", C.dfnet_receive(p.net, comm, start(data), C.size_t(len(data)), key))
}

// Here no request means that there is nothing to wait for.
func (p *plugin) flush(comm object, data []byte, key object) (object, error) {
	return value("iflush", C.dfnet_flush(p.net, comm, start(data), C.int(len(data)), key))
}

func (p *plugin) consumed(comm, receive object) error {
	if p.net.table.consumed == nil {
		return nil
	}
	return check("irecvConsumed", C.dfnet_consumed(p.net, comm, receive))
}

func (p *plugin) test(request object) (done bool, size int, err error) {
	progress := C.dfnet_test(p.net, request)
	return progress.done != 0, int(progress.size), check("test", progress.code)
}
