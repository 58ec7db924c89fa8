package launcher

import (
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"
)

// hydraJob names a job of Intel MPI or MPICH. MPICH gives two runs of one command the
// same environment, so the name is the pid of the proxy that starts a host's ranks.
// The proxy made the socket in PMI_FD, which unlike the parent's pid survives a
// wrapper script. Nothing is read from the socket or written to it.
func hydraJob(env environ) string {
	if name := env.label("hydra", "I_MPI_HYDRA_UUID"); name != "" {
		return name
	}
	fd, err := strconv.Atoi(env("PMI_FD"))
	if err != nil {
		return ""
	}
	proxy, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || proxy.Pid == 0 { // 0: outside this pid namespace.
		return ""
	}
	return fmt.Sprint("hydra ", proxy.Pid)
}
