package fabric

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"dfccl/gocore/fabric/fabrictest"
	"dfccl/gocore/fault"
)

func TestEveryVersion(t *testing.T) {
	for version := 9; version <= 12; version++ {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			p := build(t, fabrictest.Options{Version: version, Devices: 3, Fuse: true})
			fused := open(t, p)
			striped := openWith(t, p, Config{}, "NCCL_NET_MERGE_LEVEL", "LOC")
			require.Equal(t, fmt.Sprintf("Strict (v%d, from %s), on strict3 (300 Gb/s, host memory)", version, p),
				fused.Describe().String())
			require.Len(t, striped.Describe().Used, 3)
			require.Len(t, striped.Describe().Devices, 3)
			require.Equal(t, 100000, fused.limit())

			for _, pipe := range []pipe{connect(t, fused, striped), connect(t, striped, fused)} {
				pipe.carry(t, assorted()...)
				pipe.close()
			}
			require.NotContains(t, p.ByDevice("received", 4), int64(0))
			require.Positive(t, p.Word("refusals").Load())

			require.Equal(t, fused.Describe(), open(t, p).Describe())
			require.EqualValues(t, 1, p.Word("fusions").Load())
		})
	}
}

func TestUnlikeEndsCutAlike(t *testing.T) {
	wide := build(t, fabrictest.Options{Devices: 4, MaxBytes: 1 << 30})
	narrow := build(t, fabrictest.Options{Version: 9, Devices: 1, MaxBytes: 7001, Requests: 32})
	a, b := open(t, wide), open(t, narrow)
	connect(t, a, b).carry(t, assorted()...)
	connect(t, b, a).carry(t, assorted()...)
}

func TestStripesWhenFusionFails(t *testing.T) {
	p := build(t, fabrictest.Options{Devices: 4, Fuse: true, MaxBytes: 1 << 30})
	p.Word("failing_fusions").Store(1)
	var j journal
	f := openWith(t, p, Config{Log: j.log})
	require.Contains(t, j.String(), "cannot fuse")
	connect(t, f, f).carry(t, 4<<20)
	for _, bytes := range p.ByDevice("sent", 4) {
		require.InEpsilon(t, 1<<20, bytes, 0.02)
	}
}

func TestRequestLimit(t *testing.T) {
	p := build(t, fabrictest.Options{Devices: 1, MaxBytes: 1000, Requests: 1000})
	f := openWith(t, p, Config{Patience: 300 * time.Millisecond})
	pipe := connect(t, f, f)
	from, to := noise(0, 100000), make([]byte, 100000)
	pipe.in.Post(to)
	// Waiting for a late sender is no failure, however long it takes.
	for begun := time.Now(); time.Since(begun) < 2*f.config.Patience; time.Sleep(time.Millisecond) {
		finished, err := pipe.in.Poll()
		require.NoError(t, err)
		require.Zero(t, finished)
	}
	require.EqualValues(t, 32, p.Word("deepest").Load())
	pipe.out.Post(from)
	pipe.drain(t, 1, func(int) { require.Equal(t, from, to) })
}

func TestRegistrations(t *testing.T) {
	p := build(t, fabrictest.Options{Devices: 1})
	f := open(t, p)
	pipe := connect(t, f, f)
	live, made := p.Word("registered"), p.Word("registrations")
	idle := live.Load()
	count := func(action func()) int64 {
		before := made.Load()
		action()
		return made.Load() - before
	}
	require.Zero(t, count(func() { pipe.carry(t, 1, slotBytes) }))

	region := mapped(t, 1<<20)
	copy(region, noise(0, 1<<19))
	within := func() {
		pipe.move(t, [][]byte{region[:9], region[100 : 1<<19]}, [][]byte{region[1<<19:][:9], region[1<<19+100:]})
	}
	for range 2 {
		require.EqualValues(t, 2, count(within))
		require.Equal(t, idle, live.Load())
	}
	require.NoError(t, f.Keep(region, false))
	require.EqualValues(t, 2, count(within))
	require.Zero(t, count(within))

	pipe.in.Post(region[:50000])
	f.Drop(region)
	require.Equal(t, idle+1, live.Load())
	from := noise(1, 50000)
	pipe.out.Post(from)
	pipe.drain(t, 1, func(int) { require.Equal(t, from, region[:50000]) })
	require.Equal(t, idle, live.Load())

	for _, failures := range []int64{1, 2, 9} {
		p.Word("failing_registrations").Store(failures)
		pipe.carry(t, 250000)
		require.Zero(t, p.Word("failing_registrations").Load())
		require.Equal(t, idle, live.Load())
	}
	require.ErrorContains(t, f.Keep(region, true), "does not take GPU memory")
}

func TestGPUMemory(t *testing.T) {
	for _, version := range []int{9, 12} {
		const size = 1 << 20
		p := build(t, fabrictest.Options{Version: version, GPU: true, Requests: 32, MaxBytes: 4096})
		memory := mapped(t, 2*size)
		gpu, contents := memory[:size], memory[size:]
		require.NoError(t, unix.Mprotect(gpu, unix.PROT_NONE))
		p.Word("gpu_offset").Store(size)
		f := open(t, p)
		require.True(t, f.TakesGPU())
		require.NoError(t, f.Keep(gpu, true))
		pipe := connect(t, f, f)

		for _, n := range []int{1, size / 2} {
			from, back := noise(n+version, n), make([]byte, n)
			pipe.out.Post(from)
			pipe.in.Post(gpu[64:][:n])
			pipe.drain(t, 1, func(int) { require.True(t, bytes.Equal(from, contents[64:][:n])) })
			pipe.out.Post(gpu[64:][:n])
			pipe.in.Post(back)
			pipe.drain(t, 1, func(int) { require.True(t, bytes.Equal(from, back)) })
		}
		require.EqualValues(t, 1+size/2/4096, p.Word("flushes").Load())

		pipe.out.Post(memory[size-1 : size+1])
		require.ErrorContains(t, failure(t, pipe.out), "partly outside")
	}
}

func TestTransferFailures(t *testing.T) {
	p := build(t, fabrictest.Options{})
	f := open(t, p)

	t.Run("busy for a while", func(t *testing.T) {
		pipe := connect(t, f, f)
		p.Word("busy").Store(50)
		pipe.carry(t, 5, 300000)
		require.Zero(t, p.Word("busy").Load())
	})
	for word, cause := range map[string]string{"busy": "takes no request", "failing_registrations": "cannot pin"} {
		t.Run(word+" for good", func(t *testing.T) {
			impatient := openWith(t, p, Config{Patience: 300 * time.Millisecond})
			pipe := connect(t, impatient, f)
			p.Word(word).Store(1 << 40)
			defer p.Word(word).Store(0)
			pipe.out.Post(make([]byte, 50000))
			err := failure(t, pipe.out)
			require.Equal(t, fault.Timeout, fault.CodeOf(err))
			require.ErrorContains(t, err, cause)
		})
	}
	t.Run("short", func(t *testing.T) {
		pipe := connect(t, f, f)
		pipe.out.Post(make([]byte, 5))
		pipe.in.Post(make([]byte, 6))
		until(t, func() bool { n, _ := pipe.out.Poll(); return n == 1 })
		require.ErrorContains(t, failure(t, pipe.in), "5 bytes in place of 6")
	})
	t.Run("peer gone", func(t *testing.T) {
		pipe := connect(t, f, f)
		pipe.in.Post(make([]byte, 1<<20))
		pipe.out.Close()
		require.EqualError(t, failure(t, pipe.in), "the network plugin's test failed: remote error; connection lost, 1 of 2.0")
	})
}

func TestCloseLetsGoOfBuffers(t *testing.T) {
	p := build(t, fabrictest.Options{})
	f := open(t, p)
	pipe := connect(t, f, open(t, p))
	region := mapped(t, 1<<20)
	require.NoError(t, f.Keep(region, false))
	for _, data := range [][]byte{make([]byte, 9), make([]byte, 200000), region, make([]byte, 1<<20)} {
		pipe.out.Post(data)
	}
	sockets := p.Word("sockets").Load()
	pipe.out.Close()
	require.Equal(t, sockets-2, p.Word("sockets").Load())
	require.EqualValues(t, 2, p.Word("registered").Load(), "only the receiver's slots")
	require.Equal(t, errClosed, failure(t, pipe.out))
	pipe.out.Close()
	f.Drop(region)
}

func TestStuckCloseFailsLaterConnections(t *testing.T) {
	p := build(t, fabrictest.Options{})
	f, other := open(t, p), open(t, p)
	pipe := connect(t, f, other)
	listening, handle, err := other.Listen()
	require.NoError(t, err)
	defer listening.Close()
	p.Word("stuck").Store(1)
	defer p.Word("stuck").Store(0)
	pipe.out.Post(make([]byte, 1<<20))
	pipe.out.Close()
	f.jobBegan.Store(new(time.Now().Add(-jobLimit)))

	connecting, err := f.Connect(handle)
	require.NoError(t, err)
	defer connecting.Close()
	_, err = outcome(t, connecting)
	require.Equal(t, errStuck, err)
	_, _, err = f.Listen()
	require.Equal(t, errStuck, err)
}

func TestStuckCloseHoldsNobody(t *testing.T) {
	p := build(t, fabrictest.Options{})
	var j journal
	f := openWith(t, p, Config{Log: j.log})
	first, second := connect(t, f, f), connect(t, f, f)
	p.Word("stuck").Store(1)
	first.close()
	second.carry(t, 300000)
	require.Empty(t, j.String())
	f.Close()
	require.Contains(t, j.String(), "still closing")
	p.Word("stuck").Store(0)
	until(t, func() bool { return p.Word("contexts").Load() == 0 })
}
