package comm

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dfccl/gocore/call"
	"dfccl/gocore/elem"
	"dfccl/gocore/fault"
	"dfccl/gocore/plan"
	"dfccl/gocore/share"
)

type usage struct{ goroutines, descriptors, mappings int }

func measureUsage(t *testing.T) usage {
	descriptors, err := os.ReadDir("/proc/self/fd")
	succeeds(t, err)
	maps, err := os.ReadFile("/proc/self/maps")
	succeeds(t, err)
	return usage{runtime.NumGoroutine(), len(descriptors), strings.Count(string(maps), "memfd:dfccl (deleted)")}
}

func TestNothingLeaks(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // A finalizer must not be what closes a file.
	cycle := func(i int) {
		comms := open(t, 3)
		if measureUsage(t).mappings < 3 {
			t.Fatal("the shared memory does not show among the mappings")
		}
		together(t, 3, func(rank int) {
			child, err := comms[rank].Split(int32(rank-1), 0)
			if succeeds(t, err) && child != nil {
				succeeds(t, child.Close())
			}
			start(t, comms[rank], sum(fmt.Sprint(rank), filled(1, 0)))
		})
		if i%2 == 1 {
			succeeds(t, comms[1].Abort())
		}
		closeAll(comms)

		lonely := newConfig(2)
		lonely.Rank, lonely.Timeout = i%2, time.Millisecond
		_, err := Init(lonely)
		fails(t, err, fault.Timeout)
	}
	cycle(0) // The runtime's poller keeps its descriptors.
	before := measureUsage(t)
	for i := range 8 {
		cycle(i)
	}
	eventually(t, fmt.Sprintf("usage is back at %+v with no mappings", before), func() bool {
		after := measureUsage(t)
		return after.goroutines <= before.goroutines && after.descriptors <= before.descriptors && after.mappings == 0
	})
}

func TestBadArgumentsLeaveItUsable(t *testing.T) {
	comms, buffer := open(t, 2), filled(4, 0)
	unreadable, err := unix.Mmap(-1, 0, 4096, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { succeeds(t, unix.Munmap(unreadable)) }()
	for says, spoil := range map[string]func(*call.Call){
		"root 2 is not one of the ranks 0 to 1": func(c *call.Call) { c.Kind, c.Peer = plan.Broadcast, 2 },
		"xor is not defined on float32":         func(c *call.Call) { c.Type, c.Reduction = elem.Float32, elem.Xor },
		"the output is null":                    func(c *call.Call) { c.Output = nil },
		"overlap":                               func(c *call.Call) { c.Count, c.Output = 2, address(buffer[1:]) },
		"rank 0 was opened for host memory":     func(c *call.Call) { c.Memory = call.Device },
		"the input is not readable":             func(c *call.Call) { c.Input = address(unreadable) },
	} {
		bad := sum("", buffer)
		spoil(&bad)
		// Had the first been submitted, it would not match what follows.
		ops := []Op{newOp(comms[0], sum("works", filled(1, 0)), true), newOp(comms[0], bad, true)}
		fails(t, Run(ops), fault.Invalid, says)
	}
	works(t, comms)
}

func TestBadConfig(t *testing.T) {
	for says, spoil := range map[string]func(*Config){
		"rank 2 is out of range": func(c *Config) { c.Rank = 2 },
		"at most 64":             func(c *Config) { c.Size = 65 },
		"positive time":          func(c *Config) { c.Timeout = -time.Second },
		"nowhere to meet":        func(c *Config) { c.Rendezvous = "" },
		"DFCCL_ON_ERROR":         func(c *Config) { c.Getenv = func(string) string { return "maybe" } },
	} {
		config := newConfig(2)
		spoil(&config)
		_, err := Init(config)
		fails(t, err, fault.Invalid, says)
	}
}

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	read := func(name, value string) (Settings, error) {
		return ReadSettings(func(asked string) string { return map[string]string{name: value}[asked] })
	}
	const century = 100 * 365 * 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"": DefaultTimeout, " ": DefaultTimeout, "90": 90 * time.Second, " 1.5\n": 1500 * time.Millisecond,
		"1e3": 1000 * time.Second, "90s": 90 * time.Second, "30 m": 30 * time.Minute, "2H": 2 * time.Hour,
		"1h 30m": 90 * time.Minute, "250ms": 250 * time.Millisecond, "inf": century, "1e30": century, "1e-12": 1,
	} {
		if got, err := read("DFCCL_TIMEOUT", text); err != nil || got != (Settings{Timeout: want, Trace: os.TempDir(), ShareLimit: share.DefaultLimit}) {
			t.Errorf("a timeout of %q gave %+v and %v, want %v", text, got, err, want)
		}
	}
	if got, err := read("DFCCL_ON_ERROR", " Raise "); err != nil || !got.Raise || got.ThroughHost {
		t.Errorf("got %+v and %v", got, err)
	}
	if got, err := read("DFCCL_GPU_PATH", "HOST"); err != nil || got.Raise || !got.ThroughHost {
		t.Errorf("got %+v and %v", got, err)
	}
	for text, want := range map[string]int{"0": 0, "2G": 2 << 30, " 1.5 mib\r\n": 3 << 19, "1000": 1000} {
		if got, err := read("DFCCL_SHARE_LIMIT", text); err != nil || got.ShareLimit != want {
			t.Errorf("a limit of %q gave %+v and %v", text, got, err)
		}
	}
	_, err := read("DFCCL_SHARE_LIMIT", "lots")
	fails(t, err, fault.Invalid, `DFCCL_SHARE_LIMIT: "lots" is not a size`)
	for text, want := range map[string]string{" OFF ": "", "/proc\n": "/proc"} {
		if got, err := read("DFCCL_TRACE", text); err != nil || got.Trace != want {
			t.Errorf("a trace setting of %q gave %+v and %v", text, got, err)
		}
	}
	for name, texts := range map[string][]string{
		"DFCCL_TIMEOUT":  {"0", "0s", "-5", "-5s", "nan", "soon", "1,5", "10 minutes"},
		"DFCCL_ON_ERROR": {"1", "ignore"},
		"DFCCL_GPU_PATH": {"nvlink"},
		"DFCCL_TRACE":    {"1", "/proc/self/maps"},
	} {
		for _, text := range texts {
			_, err := read(name, text)
			fails(t, err, fault.Invalid, fmt.Sprintf("%s is %q, and must be", name, text))
		}
	}
}
