package fabric

import (
	"bytes"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"dfccl/gocore/fabric/fabrictest"
	"dfccl/gocore/fault"
)

func TestConnectRetriesOnOneThread(t *testing.T) {
	p := build(t, fabrictest.Options{})
	binds := 0
	f := openWith(t, p, Config{Bind: func() { binds++ }})
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	p.Word("failing_connects").Store(7)
	connect(t, f, f).carry(t, 300000)
	require.Zero(t, p.Word("failing_connects").Load())
	require.Zero(t, p.Word("thread_changes").Load())
	require.Equal(t, 1, binds)
}

func TestConnectFailures(t *testing.T) {
	p := build(t, fabrictest.Options{})
	f := open(t, p)
	impatient := openWith(t, p, Config{Patience: 20 * time.Millisecond})
	anchors := p.Word("sockets").Load()
	require.EqualValues(t, 4, anchors)
	quiet := func() bool { return p.Word("sockets").Load() == anchors }

	t.Run("cannot listen", func(t *testing.T) {
		p.Word("failing_listens").Store(1)
		_, _, err := f.Listen()
		require.ErrorContains(t, err, "listen failed: system error; cannot listen")
	})
	t.Run("nobody connects", func(t *testing.T) {
		listening, _, err := impatient.Listen()
		require.NoError(t, err)
		_, err = outcome(t, listening)
		require.Equal(t, fault.Timeout, fault.CodeOf(err))
		require.True(t, quiet())
	})
	t.Run("given up", func(t *testing.T) {
		listening, _, err := f.Listen()
		require.NoError(t, err)
		listening.Close()
		until(t, quiet)
	})
	t.Run("stranger", func(t *testing.T) {
		listening, handle, err := f.Listen()
		require.NoError(t, err)
		handle[0]++
		connecting, err := f.Connect(handle)
		require.NoError(t, err)
		_, err = outcome(t, listening)
		require.ErrorContains(t, err, "stranger")
		connecting.Close()
		until(t, quiet)
	})
	t.Run("closed", func(t *testing.T) {
		listening, handle, err := f.Listen()
		require.NoError(t, err)
		f.Close()
		_, err = outcome(t, listening)
		require.Equal(t, errClosed, err)
		_, err = f.Connect(handle)
		require.Equal(t, errClosed, err)
	})
}

// The contract has no way to cancel a connect, so this one may leak.
func TestRefusedForGood(t *testing.T) {
	p, err := fabrictest.Build(t.TempDir(), fabrictest.Options{})
	require.NoError(t, err)
	_, handle, err := open(t, p).Listen()
	require.NoError(t, err)
	p.Word("failing_connects").Store(1 << 40)
	connecting, err := openWith(t, p, Config{Patience: 300 * time.Millisecond}).Connect(handle)
	require.NoError(t, err)
	_, err = outcome(t, connecting)
	require.Equal(t, fault.Timeout, fault.CodeOf(err))
	require.ErrorContains(t, err, "connection refused")
}

func TestBackOff(t *testing.T) {
	var j journal
	var r retry
	config, begun := &Config{Patience: 25 * time.Second, Log: j.log}, time.Now()
	var pauses []time.Duration
	now := begun
	for ; r.fail(config, now, time.Second, errors.New("busy")) == nil; now = r.next.Add(time.Microsecond) {
		pauses = append(pauses, r.next.Sub(now))
	}
	require.IsNonDecreasing(t, pauses)
	require.Less(t, pauses[1], time.Microsecond)
	require.Equal(t, time.Second, pauses[len(pauses)-1])
	require.Less(t, len(pauses), 100)
	require.WithinRange(t, now, begun.Add(25*time.Second), begun.Add(27*time.Second))
	require.Regexp(t, `^still trying after 1\ds: busy\nstill trying after 2\ds: busy\n$`, j.String())
}

func FuzzHandle(f *testing.F) {
	good := handle{hello{limit: 4096}, make([][handleBytes]byte, 2)}.encode("Strict")
	for _, seed := range [][]byte{nil, good, good[:helloBytes], good[:200], bytes.Repeat([]byte{255}, 999)} {
		f.Add(seed)
	}
	_, err := decodeHandle(good, "Other")
	require.EqualError(f, err, `the peer's network plugin is "Strict", and ours is "Other"`)
	f.Fuzz(func(t *testing.T, b []byte) {
		if h, err := decodeHandle(b, "Strict"); err == nil {
			require.Equal(t, b, h.encode("Strict"))
		}
	})
}
