package fabric

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"dfccl/gocore/fabric/fabrictest"
)

func TestTwoProcesses(t *testing.T) {
	if os.Getenv(roleVariable) == "" {
		t.Setenv("NCCL_NET_PLUGIN", string(build(t, fabrictest.Options{})))
		t.Setenv("STRICT_NET_IFNAME", "lo")
	}
	twoProcesses(t)
}

// The plugin reads its own settings from the environment.
func TestRealPlugin(t *testing.T) {
	path := os.Getenv("DFCCL_TEST_NET_PLUGIN")
	if path == "" {
		t.Skip("DFCCL_TEST_NET_PLUGIN names no plugin")
	}
	t.Setenv("NCCL_NET_PLUGIN", path)
	twoProcesses(t)
}

func twoProcesses(t *testing.T) {
	if os.Getenv(roleVariable) != "" {
		converse(t, os.NewFile(3, "from parent"), os.NewFile(4, "to parent"))
		return
	}
	fromParent, toChild, err := os.Pipe()
	require.NoError(t, err)
	fromChild, toParent, err := os.Pipe()
	require.NoError(t, err)
	var output bytes.Buffer
	child := again(t)
	child.ExtraFiles, child.Stdout, child.Stderr = []*os.File{fromParent, toParent}, &output, &output
	require.NoError(t, child.Start())
	fromParent.Close()
	toParent.Close()
	defer fromChild.Close()
	defer toChild.Close()
	converse(t, fromChild, toChild)
	require.NoError(t, child.Wait(), &output)
}

// converse sends both ways at once. It does so twice, to show that a plugin starts again.
func converse(t *testing.T, from io.Reader, to io.Writer) {
	swap := func(ours []byte) (theirs []byte) {
		_, err := fmt.Fprintf(to, "%x\n", ours)
		require.NoError(t, err)
		_, err = fmt.Fscanf(from, "%x\n", &theirs)
		require.NoError(t, err)
		return theirs
	}
	for range 2 {
		f, err := Open(Config{Log: t.Logf})
		require.NoError(t, err)
		require.NotNil(t, f)
		t.Cleanup(f.Close)
		t.Log(f.Describe())

		listening, handle, err := f.Listen()
		require.NoError(t, err)
		connecting, err := f.Connect(swap(handle))
		require.NoError(t, err)
		pipe := pipe{await(t, connecting), await(t, listening)}
		pipe.carry(t, append(assorted(), 16<<20)...)

		const half = 1 << 20
		region := mapped(t, 2*half)
		require.NoError(t, f.Keep(region, false))
		for i := range 8 {
			size := half >> (2 * i)
			copy(region, noise(i, size))
			pipe.move(t, [][]byte{region[:size]}, [][]byte{region[half:][:size]})
			require.True(t, bytes.Equal(noise(i, size), region[half:][:size]))
		}
		f.Drop(region)

		swap([]byte("done"))
		pipe.close()
		f.Close()
	}
}
