package wire

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A perch is where the node's goroutine waits for the sockets. It goes through Go's
// poller, since a blocking system call would keep a processor from the callers for
// milliseconds. A second epoll, armed for one event, keeps that poller from waking
// for every message that a caller takes.
type perch struct {
	file    *os.File
	conn    syscall.RawConn
	fd      int
	watched int
}

func newPerch(watched int) (*perch, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	err = errors.Join(unix.SetNonblock(fd, true),
		unix.EpollCtl(fd, unix.EPOLL_CTL_ADD, watched, &unix.EpollEvent{Events: unix.EPOLLONESHOT}))
	file := os.NewFile(uintptr(fd), "epoll")
	conn, connErr := file.SyscallConn()
	if err := errors.Join(err, connErr, file.SetReadDeadline(time.Time{})); err != nil {
		_ = file.Close()
		return nil, err
	}
	return &perch{file, conn, fd, watched}, nil
}

// limit applies to the wait in progress too.
func (p *perch) limit(most time.Duration) { _ = p.file.SetReadDeadline(time.Now().Add(most)) }

func (p *perch) wait() {
	_ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_MOD, p.watched, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT})
	_ = p.conn.Read(func(fd uintptr) bool {
		var event [1]unix.EpollEvent
		ready, err := unix.EpollWait(int(fd), event[:], 0)
		return ready > 0 || err != nil
	})
}
