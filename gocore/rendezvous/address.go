package rendezvous

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Sequenced packets keep each message together with its descriptors.
const network = "unixpacket"

// An Address says where ranks meet. With no Dir the socket is abstract, and the
// ranks must share a network namespace. Otherwise it is a file in Dir, which must
// exist, and which each rank may know by a different path.
type Address struct{ Dir, Name string }

func (a Address) String() string {
	if a.Dir == "" {
		return fmt.Sprintf("%q", a.Name)
	}
	if a.Name == "" {
		return a.Dir
	}
	return fmt.Sprintf("%q in %s", a.Name, a.Dir)
}

// An endpoint is an address in the form that bind and connect take.
type endpoint struct {
	addr   Address
	socket *net.UnixAddr
	dir    *os.File // Nil for an abstract socket.
}

func (a Address) open() (*endpoint, error) {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s", os.Geteuid(), a.Name))
	name := fmt.Sprintf("dfccl-%x", sum[:12])
	e := &endpoint{addr: a, socket: &net.UnixAddr{Net: network, Name: "@" + name}}
	if a.Dir == "" {
		return e, nil
	}
	dir, err := os.OpenFile(a.Dir, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, fmt.Errorf("rendezvous directory: %w", err)
	}
	e.dir, e.socket.Name = dir, a.Dir+"/"+name
	if !filepath.IsAbs(a.Dir) || len(e.socket.Name) >= len(unix.RawSockaddrUnix{}.Path) {
		e.socket.Name = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name)
	}
	return e, nil
}

// close must follow the listener's Close, which may unlink through e.dir.
func (e *endpoint) close() {
	if e.dir != nil {
		_ = e.dir.Close()
	}
}

// listen claims the address. It tries for a while, because a child that is between
// fork and exec keeps the previous meeting's listener bound.
func (e *endpoint) listen(ctx context.Context) (*net.UnixListener, error) {
	const tries, interval = 40, 5 * time.Millisecond
	wasDead := false
	for range tries {
		listener, err := net.ListenUnix(network, e.socket)
		if err == nil {
			return listener, nil
		}
		if !errors.Is(err, unix.EADDRINUSE) {
			return nil, fmt.Errorf("rendezvous %s: %w", e.addr, err)
		}
		// One refusal proves nothing: a live owner may be between bind and listen.
		dead := e.isDeadFile()
		if dead && wasDead {
			if err := os.Remove(e.socket.Name); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, fmt.Errorf("rendezvous %s: stale socket: %w", e.addr, err)
			}
			wasDead = false
			continue
		}
		wasDead = dead
		if !pause(ctx, interval) {
			return nil, fmt.Errorf("rendezvous %s: %w: %w", e.addr, ErrInUse, context.Cause(ctx))
		}
	}
	return nil, faultf(ErrInUse,
		"rendezvous %s is in use by another live job, or two processes claim rank 0", e.addr)
}

func (e *endpoint) isDeadFile() bool {
	if e.dir == nil {
		return false
	}
	conn, err := net.DialUnix(network, nil, e.socket)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, unix.ECONNREFUSED)
}

// dial returns no connection and no error if the hub is not ready for one.
func (e *endpoint) dial() (*net.UnixConn, error) {
	conn, err := net.DialUnix(network, nil, e.socket)
	if errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EAGAIN) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("rendezvous %s: %w", e.addr, err)
	}
	if err := checkPeerUser(conn); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("rendezvous %s: %w", e.addr, err)
	}
	return conn, nil
}

// checkPeerUser is all that guards an abstract socket, which has no permissions.
func checkPeerUser(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := errors.Join(controlErr, err); err != nil {
		return fmt.Errorf("reading the peer's user: %w", err)
	}
	if int(peer.Uid) != os.Geteuid() {
		return fmt.Errorf("%w by user %d, and this is user %d", ErrInUse, peer.Uid, os.Geteuid())
	}
	return nil
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
