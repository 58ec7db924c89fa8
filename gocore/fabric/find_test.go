package fabric

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"dfccl/gocore/fabric/fabrictest"
)

func TestFind(t *testing.T) {
	good := string(build(t, fabrictest.Options{}))
	offload := string(build(t, fabrictest.Options{Offload: true}))
	tiny := string(build(t, fabrictest.Options{MaxBytes: 1}))
	broken := build(t, fabrictest.Options{Version: 10})
	broken.Word("failing_inits").Store(1)

	for _, c := range []struct {
		plugins, net string
		found        bool
		logs, fails  string
	}{
		{plugins: "NONE"},
		{plugins: good, net: "socket"},
		{plugins: good, net: "STRICT", found: true},
		{plugins: good, net: "IB", logs: `it is named "Strict"`},
		{plugins: good, net: "Other", fails: `NCCL_NET is "Other"`},
		{plugins: "STATIC_PLUGIN", logs: "exports none of ncclNetPlugin_v9 to _v12"},
		{plugins: "./find_test.go", logs: "invalid ELF header"},
		{plugins: "absent,," + good, found: true, logs: "absent is not used: no such library"},
		{plugins: offload, logs: "only with NCCL's own kernels"},
		{plugins: tiny, logs: "takes only 1 bytes"},
		{plugins: string(broken) + "," + good, found: true, logs: "init failed: system error; no NIC"},
		{plugins: string(broken), net: "Strict", fails: "no NIC"},
	} {
		var j journal
		f, err := Open(Config{Getenv: settings("NCCL_NET_PLUGIN", c.plugins, "NCCL_NET", c.net), Log: j.log})
		if f != nil {
			f.Close()
		}
		require.Equal(t, c.found, f != nil, c)
		require.Equal(t, c.fails != "", err != nil, c)
		require.Contains(t, fmt.Sprint(err), c.fails)
		require.Equal(t, c.logs != "", j.String() != "", c)
		require.Contains(t, j.String(), c.logs)
	}
}

// The loader reads LD_LIBRARY_PATH only when a process starts.
func TestFindByName(t *testing.T) {
	if os.Getenv(roleVariable) != "" {
		f, err := Open(Config{})
		require.NoError(t, err)
		fmt.Println("found", f.Describe().Library)
		return
	}
	p := string(build(t, fabrictest.Options{}))
	require.NoError(t, os.Symlink(p, filepath.Join(filepath.Dir(p), "libnccl-net.so")))
	for name, file := range map[string]string{
		"": "libnccl-net.so", "strict": "libnccl-net-strict.so", "libnccl-net-strict.so": "libnccl-net-strict.so",
	} {
		output, err := again(t, "LD_LIBRARY_PATH="+filepath.Dir(p), "NCCL_NET_PLUGIN="+name, "NCCL_NET=").CombinedOutput()
		require.NoError(t, err, "%s", output)
		require.Contains(t, string(output), "found "+file+"\n")
	}
}

const roleVariable = "FABRIC_TEST_CHILD"

// again runs the current test in another process.
func again(t *testing.T, env ...string) *exec.Cmd {
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(append(os.Environ(), roleVariable+"=1", "GORACE=atexit_sleep_ms=0"), env...)
	return child
}
