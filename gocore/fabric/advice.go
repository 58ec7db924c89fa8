package fabric

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Advice is for a host on which [Open] found no plugin. It names one that would
// serve the RDMA devices under sysfs, which is usually "/sys". It is empty if there
// are none, or if the settings ask for TCP.
func Advice(sysfs string, getenv func(string) string) string {
	if strings.EqualFold(getenv("NCCL_NET"), "Socket") || strings.EqualFold(getenv("NCCL_NET_PLUGIN"), "none") {
		return ""
	}
	verbs, _ := filepath.Glob(filepath.Join(sysfs, "class/infiniband/*"))
	slingshot, _ := filepath.Glob(filepath.Join(sysfs, "class/cxi/*"))
	plugin := "nccl-rdma-sharp-plugins (part of NVIDIA HPC-X)"
	var names []string
	for _, device := range append(verbs, slingshot...) {
		names = append(names, filepath.Base(device))
		if driver, _ := os.Readlink(device + "/device/driver"); filepath.Base(driver) == "efa" || len(slingshot) > 0 {
			plugin = "aws-ofi-nccl"
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("this host has RDMA devices (%s), but no network plugin loaded, so data between hosts "+
		"goes over TCP. NCCL's own InfiniBand transport is not a plugin. Install %s, and put its "+
		"libnccl-net.so on LD_LIBRARY_PATH or name it in NCCL_NET_PLUGIN", strings.Join(names, ", "), plugin)
}
