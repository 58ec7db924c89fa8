package fabric

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Before v12, this is also the most that a plugin can fuse.
const maxRails = 4

// Device is a NIC as the plugin presents it, or several that it has fused.
type Device struct {
	Name     string
	Megabits int // per second
	TakesGPU bool

	index   int
	path    string    // in sysfs, or empty
	port    [2]uint64 // equal for devices that reach the network through the same port
	limit   int       // on the bytes of one request
	offload bool
	members []int
}

func (f *Fabric) survey(p *plugin) error {
	n, err := p.count()
	if err != nil {
		return err
	}
	// NCCL, or another Fabric, may have fused some already.
	var single, fused []Device
	for i := range n {
		d, err := p.describe(i)
		switch {
		case err != nil:
			return err
		case d.offload:
			return errors.New("it works only with NCCL's own kernels")
		case d.limit < helloBytes:
			return fmt.Errorf("%s takes only %d bytes at once", d.Name, d.limit)
		case len(d.members) > 1:
			fused = append(fused, d)
		default:
			single = append(single, d)
		}
	}
	if len(single) == 0 {
		return errors.New("it has no devices")
	}
	f.devices, f.rails = single, choose(single, f.config)
	if len(f.rails) > 1 && p.fuses() && !strings.EqualFold(f.config.Getenv("NCCL_NET_MERGE_LEVEL"), "LOC") {
		f.fuse(p, fused)
	}
	return nil
}

func (f *Fabric) fuse(p *plugin, fused []Device) {
	var members []int
	for _, d := range f.rails {
		members = append(members, d.index)
	}
	if i := slices.IndexFunc(fused, func(d Device) bool { return slices.Equal(d.members, members) }); i >= 0 {
		f.rails = fused[i : i+1]
	} else if d, err := p.fuse(members); err != nil {
		f.config.Log("striping over %d NICs in place of fusing them: %v", len(members), err)
	} else {
		f.rails = []Device{d}
	}
}

// choose returns the nearest of the fast devices. Ranks that are equally near share
// them all, so none needs to know what the others chose.
func choose(devices []Device, c Config) []Device {
	fastest := slices.MaxFunc(devices, func(a, b Device) int { return a.Megabits - b.Megabits }).Megabits
	gpu, node := "", c.NUMANode
	if c.GPU != "" {
		gpu = filepath.Join(c.Sysfs, "bus/pci/devices", strings.ToLower(c.GPU))
		node = nodeOf(gpu)
	}
	var best []Device
	nearest := 0
	for _, d := range devices {
		if d.Megabits < fastest/2 { // such as a management port
			continue
		}
		near := 2 * sharedBridges(gpu, d.path)
		if node >= 0 && nodeOf(d.path) == node {
			near++
		}
		if near > nearest {
			best, nearest = nil, near
		}
		if near == nearest && !slices.ContainsFunc(best, func(b Device) bool { return b.port == d.port }) {
			best = append(best, d)
		}
	}
	if len(best) <= maxRails {
		return best
	}
	first := c.LocalRank * maxRails % len(best)
	return slices.Concat(best, best)[first : first+maxRails]
}

// sharedBridges counts the PCI bridges that lie above both devices.
func sharedBridges(a, b string) int {
	above, other := bridges(a), bridges(b)
	n := 0
	for n < min(len(above), len(other)) && above[n] == other[n] {
		n++
	}
	return n
}

func bridges(device string) []string {
	path, _ := filepath.EvalSymlinks(device)
	if root := strings.LastIndex(path, "/pci"); root >= 0 {
		return strings.Split(path[root+1:], "/")
	}
	return nil
}

func nodeOf(device string) int {
	node := -1
	if text, err := os.ReadFile(device + "/numa_node"); err == nil {
		_, _ = fmt.Sscan(string(text), &node)
	}
	return node
}
