package fabric

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func link(t *testing.T, target, name string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(t, os.Symlink(target, name))
}

func TestChoose(t *testing.T) {
	sysfs := t.TempDir()
	pci := func(path string, node int) string {
		path = filepath.Join(sysfs, "devices", path)
		require.NoError(t, os.MkdirAll(path, 0o755))
		require.NoError(t, os.WriteFile(path+"/numa_node", fmt.Appendln(nil, node), 0o644))
		link(t, path, filepath.Join(sysfs, "bus/pci/devices", filepath.Base(path)))
		return path
	}
	pci("pci0000:00/0000:00:01.0/0000:01:00.0/0000:0a:00.0", 0)
	pci("pci0000:00/0000:00:03.0/0000:0b:00.0", 0)
	pci("pci0000:90/0000:0c:00.0", 1)
	var devices []Device
	for i, path := range []string{
		pci("pci0000:00/0000:00:01.0/0000:01:00.0/0000:10:00.0", 0),
		pci("pci0000:00/0000:00:02.0/0000:11:00.0", 0),
		pci("pci0000:40/0000:12:00.0", 0),
		pci("pci0000:80/0000:13:00.0", 1),
		pci("pci0000:80/0000:14:00.0", 1),
		"",
		pci("pci0000:80/0000:14:00.1", 1),
		pci("pci0000:90/0000:15:00.0", 1),
	} {
		devices = append(devices, Device{index: i, path: path, port: [2]uint64{uint64(i)}, Megabits: 400000})
	}
	devices[6].port = devices[4].port
	devices[7].Megabits = 25000

	for name, c := range map[string]struct {
		Config
		want []int
	}{
		"the GPU's switch":      {Config{GPU: "0000:0A:00.0"}, []int{0}},
		"the GPU's host bridge": {Config{GPU: "0000:0B:00.0"}, []int{0, 1}},
		"the GPU's node":        {Config{GPU: "0000:0C:00.0"}, []int{3, 4}},
		"the rank's node":       {Config{NUMANode: 0}, []int{0, 1, 2}},
		"anywhere":              {Config{NUMANode: -1}, []int{0, 1, 2, 3}},
		"the next rank":         {Config{NUMANode: -1, LocalRank: 1}, []int{4, 5, 0, 1}},
	} {
		c.Sysfs = sysfs
		var got []int
		for _, d := range choose(devices, c.Config) {
			got = append(got, d.index)
		}
		require.Equal(t, c.want, got, name)
	}
}

func TestAdvice(t *testing.T) {
	require.Empty(t, Advice(t.TempDir(), settings()))
	for _, c := range [][3]string{
		{"infiniband/mlx5_0", "mlx5_core", "nccl-rdma-sharp-plugins"},
		{"infiniband/rdmap16s27", "efa", "aws-ofi-nccl"},
		{"cxi/cxi0", "cxi_ss1", "aws-ofi-nccl"},
	} {
		sysfs := t.TempDir()
		link(t, "../drivers/"+c[1], filepath.Join(sysfs, "class", c[0], "device/driver"))
		require.Regexp(t, filepath.Base(c[0])+".*Install "+c[2], Advice(sysfs, settings()))
		require.Empty(t, Advice(sysfs, settings("NCCL_NET", "Socket")))
		require.Empty(t, Advice(sysfs, settings("NCCL_NET_PLUGIN", "none")))
	}
}
