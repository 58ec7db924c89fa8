package launcher

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"dfccl/gocore/roll"
)

// hydraJob names a job of Intel MPI or MPICH. MPICH gives two runs of one command the
// same environment, so the name is the pid of the proxy that starts a host's ranks.
// The proxy made the socket in PMI_FD, which unlike the parent's pid survives a
// wrapper script. Nothing is read from the socket or written to it.
func hydraJob(env environ) string {
	if name := env.label("hydra", "I_MPI_HYDRA_UUID"); name != "" {
		return name
	}
	_, proxy, ok := hydraSocket(env)
	if !ok || proxy == 0 { // 0: outside this pid namespace.
		return ""
	}
	return fmt.Sprint("hydra ", proxy)
}

// hydraDesk makes sure that PMI_FD is still the proxy's. MPI_Finalize closes it, as do
// wrappers, and the number may have gone to another file.
func hydraDesk(env environ, job roll.Job) roll.Desk {
	fd, proxy, ok := hydraSocket(env)
	if !ok || proxy == os.Getpid() {
		return nil
	}
	peer, _ := unix.Getpeername(fd)
	if pair, ok := peer.(*unix.SockaddrUnix); !ok || strings.Trim(pair.Name, "@") != "" {
		return nil
	}
	return roll.AtHydra(job, fd)
}

func hydraSocket(env environ) (fd, proxy int, ok bool) {
	fd, err := strconv.Atoi(env("PMI_FD"))
	if err != nil {
		return 0, 0, false
	}
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, 0, false
	}
	return fd, int(peer.Pid), true
}
