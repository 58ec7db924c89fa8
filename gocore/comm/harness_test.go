package comm

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"dfccl/gocore/call"
	"dfccl/gocore/elem"
	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
)

// patience only ends a test that has already failed.
const patience = 30 * time.Second

// Counts of int32 that take the eager pass, and several rounds of the staged one.
const (
	eagerCount  = 16
	stagedCount = 200_001
)

// A waiting rank spins on its processor. With one each, the kernel shares the cores
// out among the goroutines as it would among processes.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 16))
	m.Run()
}

var meetings atomic.Int64

func newConfig(size int) Config {
	return Config{
		Size: size, Device: DeviceNone, Timeout: patience, Getenv: func(name string) string { return map[string]string{"DFCCL_TRACE": "off"}[name] },
		Rendezvous: fmt.Sprintf("comm test %d %d %d", os.Getpid(), time.Now().UnixNano(), meetings.Add(1)),
	}
}

// together runs one goroutine per rank, and stops the test if any has failed.
func together(t testing.TB, size int, body func(rank int)) {
	t.Helper()
	var ranks sync.WaitGroup
	for rank := range size {
		ranks.Go(func() { body(rank) })
	}
	ranks.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

// open returns every rank's communicator. The end of the test closes them.
func open(t testing.TB, size int, adjust ...func(*Config)) []*Comm {
	t.Helper()
	comms, shared := make([]*Comm, size), newConfig(size)
	t.Cleanup(func() { closeAll(comms) })
	together(t, size, func(rank int) {
		config := shared
		config.Rank = rank
		for _, change := range adjust {
			change(&config)
		}
		var err error
		comms[rank], err = Init(config)
		succeeds(t, err)
	})
	return comms
}

// onHosts puts each rank on the host that its letter names. They talk over the loopback interface.
func onHosts(letters string, settings ...string) func(*Config) {
	var notes sync.Map
	return func(config *Config) {
		env := map[string]string{"DFCCL_TRACE": "off", "NCCL_SOCKET_IFNAME": "lo", "NCCL_HOSTID": letters[config.Rank:][:1]}
		for _, setting := range settings {
			name, value, _ := strings.Cut(setting, "=")
			env[name] = value
		}
		config.Getenv, config.Process = func(name string) string { return env[name] }, new(Process)
		config.Bulletin = func(key, note string) (string, error) {
			if note != "" {
				notes.Store(key, note)
			}
			pinned, _ := notes.Load(key)
			note, _ = pinned.(string)
			return note, nil
		}
	}
}

func closeAll(comms []*Comm) {
	for _, c := range comms {
		if c != nil {
			_ = c.Close() // The test may have closed it.
		}
	}
}

func succeeds(t testing.TB, err error) bool {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
	return err == nil
}

func fails(t testing.TB, err error, code fault.Code, phrases ...string) {
	t.Helper()
	if fault.CodeOf(err) != code {
		t.Errorf("got code %d (%v), want %d", fault.CodeOf(err), err, code)
		return
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q does not say %q", err, phrase)
		}
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(100 * time.Microsecond) {
		if time.Since(start) > patience {
			t.Errorf("gave up waiting until %s", what)
			return
		}
	}
}

func address[T any](buffer []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(buffer)) }

func filled(count int, value int32) []int32 {
	buffer := make([]int32, count)
	if count > 0 {
		buffer[0] = value
		copy(asBytes(buffer), bytes.Repeat(asBytes(buffer[:1]), count))
	}
	return buffer
}

func asBytes(buffer []int32) []byte { return unsafe.Slice((*byte)(address(buffer)), 4*len(buffer)) }

func holds(t testing.TB, buffer []int32, value int32) {
	t.Helper()
	if !bytes.Equal(asBytes(buffer), asBytes(filled(len(buffer), value))) {
		t.Errorf("a buffer of %d elements, from %d to %d, is not all %d", len(buffer), buffer[0], buffer[len(buffer)-1], value)
	}
}

func sum(key string, buffer []int32) call.Call {
	return call.Call{
		Kind: plan.AllReduce, Type: elem.Int32, Count: uint64(len(buffer)),
		Key: key, Input: address(buffer), Output: address(buffer),
	}
}

func transfer(kind plan.Kind, peer int, tag int64, buffer []int32) call.Call {
	c := sum("", buffer)
	c.Kind, c.Peer, c.Tag = kind, peer, tag
	return c
}

func newOp(c *Comm, request call.Call, async bool) Op {
	op := Op{Comm: c, Async: async}
	op.Task.Call = request
	return op
}

func run(c *Comm, request call.Call) error { return Run([]Op{newOp(c, request, false)}) }

// start ends the calling goroutine if the operation is refused.
func start(t testing.TB, c *Comm, request call.Call) *Work {
	t.Helper()
	ops := []Op{newOp(c, request, true)}
	if !succeeds(t, Run(ops)) {
		runtime.Goexit()
	}
	return ops[0].Work
}

func wait(w *Work) error { return w.Wait(call.NoStream) }

// works checks that the communicator can still do a job.
func works(t testing.TB, comms []*Comm) {
	t.Helper()
	together(t, len(comms), func(rank int) {
		buffer := filled(eagerCount, 1)
		if succeeds(t, run(comms[rank], sum("works", buffer))) {
			holds(t, buffer, int32(len(comms)))
		}
	})
}
