package roll

// void dfccl_pmi_finalize_at_exit(int fd);
import "C"

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// AtHydra pins the note in the name service of MPICH's or Intel MPI's mpiexec, over the
// PMI-1 socket fd. No other thread may be in MPI's start-up or shut-down meanwhile.
//
// From then on Hydra kills the job if this process ends without a finalize, and closes the
// socket on one. So that is left to MPI, or else to the C library's exit.
func AtHydra(job Job, fd int) Desk {
	return &boardDesk{job, "mpiexec's name service", "", func() board { return &hydra{fd: fd} }}
}

// A hydra avoids PMI's keys and values, which need a barrier that cannot be given up.
// It leaves init to MPI, and the socket's flags as they are.
type hydra struct {
	fd  int
	job string // Jobs may share a name server.
}

// hydraTurn pairs each reply with its request.
var hydraTurn sync.Mutex

func (h *hydra) pin(key, note string) error {
	h.unpin(key)
	reply, err := h.ask("publish_name", key, " port="+note)
	if err == nil && reply["rc"] != "0" {
		return fmt.Errorf("mpiexec refused to publish a name: %s", reply["msg"])
	}
	return err
}

func (h *hydra) read(key string) (string, error) {
	reply, err := h.ask("lookup_name", key, "")
	return reply["port"], err
}

func (h *hydra) unpin(key string) { _, _ = h.ask("unpublish_name", key, "") }
func (h *hydra) close()           {}

func (h *hydra) ask(command, key, more string) (map[string]string, error) {
	if h.job == "" {
		reply, err := h.exchange("cmd=get_my_kvsname\n")
		if err != nil {
			return nil, err
		}
		h.job = fmt.Sprintf("%.8x", digest(reply["kvsname"]))
	}
	return h.exchange(fmt.Sprintf("cmd=%s service=%s-%s%s\n", command, key, h.job, more))
}

func (h *hydra) exchange(request string) (map[string]string, error) {
	hydraTurn.Lock()
	defer hydraTurn.Unlock()
	C.dfccl_pmi_finalize_at_exit(C.int(h.fd))
	text, err := h.converse(request)
	if err != nil {
		return nil, fmt.Errorf("PMI_FD=%d, which MPI_Finalize closes: %w", h.fd, err)
	}
	reply := map[string]string{}
	for field := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(field, "=")
		reply[name] = value
	}
	return reply, nil
}

func (h *hydra) converse(request string) (string, error) {
	var text string
	buf := make([]byte, 4<<10)
	for !strings.HasSuffix(text, "\n") {
		var n int
		var err error
		if request != "" {
			n, err = unix.SendmsgN(h.fd, []byte(request), nil, nil, unix.MSG_NOSIGNAL)
			request = request[max(n, 0):]
		} else if n, err = unix.Read(h.fd, buf); err == nil {
			text += string(buf[:n])
		}
		switch {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EAGAIN):
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(h.fd), Events: unix.POLLIN}}, 100)
		case err != nil:
			return "", err
		case n == 0:
			return "", io.ErrUnexpectedEOF
		case len(text) > len(buf):
			return "", errGarbage
		}
	}
	return text, nil
}
