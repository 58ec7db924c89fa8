package wire

import (
	"errors"
	"net/netip"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A stage is what a socket waits for.
type stage uint8

const (
	listening stage = iota
	connecting
	wantHello
	wantChallenge
	wantProof
	wantWelcome
	established
)

type socket struct {
	fd     int
	stage  stage
	events uint32
	link   *link // Nil for a listener and for a stranger.
	since  time.Duration
	remote netip.Addr // Of an accepted socket.

	reader, writer *pump
	failed         bool // For a pump. The link is left to find out how.

	greeting [greetingSize]byte
	have     int
	nonces   nonces
	replaces uint64 // The link's generation when the hello came.
}

func sockaddr(a netip.AddrPort) unix.Sockaddr {
	if a.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
	}
	return &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
}

func addrPort(a unix.Sockaddr) netip.AddrPort {
	switch a := a.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(a.Addr), uint16(a.Port))
	}
	return netip.AddrPort{}
}

func (n *Node) newSocket(family netip.Addr, stage stage) (*socket, error) {
	domain := unix.AF_INET6
	if family.Is4() {
		domain = unix.AF_INET
	}
	fd, err := unix.Socket(domain, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	// Accepted sockets inherit these. The keepalive probes are the heartbeats: a kernel
	// answers them even for a process that is stopped. TCP_USER_TIMEOUT stays off, since
	// it would also end a connection whose reader is only slow.
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 1),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1))
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	// A slow lane should not hoard chunks that another could carry.
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 2*chunkLimit)
	return n.register(fd, stage)
}

// register owns fd, even if it fails.
func (n *Node) register(fd int, stage stage) (*socket, error) {
	s := &socket{fd: fd, stage: stage, events: unix.EPOLLIN, since: n.now()}
	if err := unix.EpollCtl(n.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: s.events, Fd: int32(fd)}); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	n.sockets[int32(fd)] = s
	withhold(fd, true)
	return s, nil
}

func (n *Node) await(s *socket, events uint32) {
	if s.events != events {
		s.events = events
		_ = unix.EpollCtl(n.epoll, unix.EPOLL_CTL_MOD, s.fd, &unix.EpollEvent{Events: events, Fd: int32(s.fd)})
	}
}

// discard does not rely on close, which does nothing while a forked child has the socket.
func (n *Node) discard(s *socket) {
	if s != nil {
		s.reader.settle()
		s.writer.settle()
		delete(n.sockets, int32(s.fd))
		_ = unix.EpollCtl(n.epoll, unix.EPOLL_CTL_DEL, s.fd, nil)
		_ = unix.Shutdown(s.fd, unix.SHUT_RDWR)
		withhold(s.fd, false)
		_ = unix.Close(s.fd)
	}
}

// quiet returns how long ago the other kernel was last heard.
func (s *socket) quiet() time.Duration {
	info, err := unix.GetsockoptTCPInfo(s.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0
	}
	return time.Duration(min(info.Last_ack_recv, info.Last_data_recv)) * time.Millisecond
}

func (s *socket) write(parts ...[]byte) (int, unix.Errno) {
	return s.move(unix.SYS_SENDTO, unix.SYS_SENDMSG, parts)
}

func (s *socket) read(parts ...[]byte) (int, unix.Errno) {
	return s.move(unix.SYS_RECVFROM, unix.SYS_RECVMSG, parts)
}

// move never blocks, so it need not tell Go's scheduler.
func (s *socket) move(single, vectored uintptr, parts [][]byte) (int, unix.Errno) {
	var vectors [3]unix.Iovec
	count := 0
	for _, part := range parts {
		if len(part) > 0 {
			vectors[count].Base = &part[0]
			vectors[count].SetLen(len(part))
			count++
		}
	}
	var moved uintptr
	var errno unix.Errno
	if count == 1 {
		moved, _, errno = unix.RawSyscall6(single, uintptr(s.fd),
			uintptr(unsafe.Pointer(vectors[0].Base)), uintptr(vectors[0].Len), unix.MSG_NOSIGNAL, 0, 0)
	} else {
		message := unix.Msghdr{Iov: &vectors[0]}
		message.SetIovlen(count)
		moved, _, errno = unix.RawSyscall(vectored, uintptr(s.fd), uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL)
	}
	if errno != 0 {
		return 0, errno
	}
	return int(moved), 0
}
