package rendezvous

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A message is one packet: magic, kind, arg, data. The hello and the failure must
// keep their layout in every release, so that unlike versions can say so.
type message struct {
	kind kind
	arg  byte
	Offer
}

const (
	magic      = "dfccl\x00"
	headerSize = len(magic) + 2
)

type kind byte

const (
	kindHello   kind = iota + 1 // To the hub. arg: rank. Data: the size, then the version.
	kindFailure                 // Either way, and last. arg: 1 for a mismatch. Data: the text.
	kindAbsent                  // From the hub. Data: the ranks that it still waits for.
	kindWelcome                 // From the hub: all have joined and the address is free.
	kindOffer                   // Either way. arg: the rank that made it.
	kindReceipt                 // To the hub: this exchange's offers have left the socket.
)

var errGarbage = errors.New("a message that breaks the protocol")

const unidentified = -1

// A link is one connection. One goroutine receives; the rest is for the goroutine
// that calls the Meeting.
type link struct {
	conn *net.UnixConn
	rank int // Of the far end.
}

// send leaves msg's files with the caller. It reports no hang-up: the receiving
// side does, after whatever the peer said last.
func (l *link) send(ctx context.Context, msg message) error {
	packet := append(append([]byte(magic), byte(msg.kind), msg.arg), msg.Data...)
	var rights []byte
	if len(msg.Files) > 0 {
		fds := make([]int, len(msg.Files))
		for i, file := range msg.Files {
			fds[i] = int(file.Fd())
		}
		rights = unix.UnixRights(fds...)
	}
	defer l.interruptWrites(ctx)()
	for {
		_, _, err := l.conn.WriteMsgUnix(packet, rights, nil)
		switch {
		case err == nil, errors.Is(err, unix.EPIPE), errors.Is(err, unix.ECONNRESET),
			errors.Is(err, unix.ENOTCONN), errors.Is(err, unix.ECONNREFUSED):
			return nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return stillWaiting(ctx, byte(l.rank))
		case !errors.Is(err, unix.ETOOMANYREFS):
			return fmt.Errorf("sending to rank %d: %w", l.rank, err)
		}
		// The user's other jobs count against the limit on descriptors in flight.
		if !pause(ctx, time.Millisecond) {
			return fmt.Errorf("sending to rank %d: too many descriptors in flight (see ulimit -n): %w",
				l.rank, context.Cause(ctx))
		}
	}
}

// interruptWrites makes writes fail once ctx ends, until restore is called.
func (l *link) interruptWrites(ctx context.Context) (restore func()) {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = l.conn.SetWriteDeadline(time.Unix(1, 0))
		close(interrupted)
	})
	return func() {
		if !stop() {
			<-interrupted
			_ = l.conn.SetWriteDeadline(time.Time{})
		}
	}
}

// receive uses buf as scratch space. The caller owns the message's files.
func (l *link) receive(buf []byte) (message, error) {
	control := make([]byte, unix.CmsgSpace(4*MaxFiles))
	n, controlSize, flags, _, err := l.conn.ReadMsgUnix(buf, control)
	if errors.Is(err, unix.ECONNRESET) {
		// The kernel reports a reset once, ahead of packets that are still queued.
		n, controlSize, flags, _, err = l.conn.ReadMsgUnix(buf, control)
	}
	msg := message{Files: adoptFiles(control[:controlSize])}
	switch {
	case errors.Is(err, unix.ECONNRESET):
		err = io.EOF
	case err != nil:
	case flags&unix.MSG_TRUNC != 0, n < headerSize, !bytes.HasPrefix(buf, []byte(magic)):
		err = errGarbage
	case flags&unix.MSG_CTRUNC != 0:
		err = fmt.Errorf("descriptors were dropped (see ulimit -n): %w", unix.EMFILE)
	case len(msg.Files) > 0 && kind(buf[len(magic)]) != kindOffer:
		err = errGarbage
	}
	if err != nil {
		msg.close()
		return message{}, err
	}
	msg.kind, msg.arg = kind(buf[len(magic)]), buf[len(magic)+1]
	msg.Data = append(msg.Data, buf[headerSize:n]...)
	return msg, nil
}

// adoptFiles relies on package net, which receives descriptors close-on-exec.
func adoptFiles(control []byte) []*os.File {
	var files []*os.File
	parts, _ := unix.ParseSocketControlMessage(control)
	for i := range parts {
		fds, _ := unix.ParseUnixRights(&parts[i])
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "rendezvous"))
		}
	}
	return files
}

// An event is a message, or the error that ended its link.
type event struct {
	from *link
	message
	err error
}

// failure explains an event that the protocol did not call for, and closes its files.
func (e event) failure() error {
	e.close()
	switch {
	case errors.Is(e.err, io.EOF):
		return faultf(ErrPeer, "rank %d hung up", e.from.rank)
	case e.err != nil:
		return fmt.Errorf("receiving from rank %d: %w", e.from.rank, e.err)
	case e.kind != kindFailure:
		return fmt.Errorf("receiving from rank %d: %w", e.from.rank, errGarbage)
	case e.arg == 1:
		return &fault{ErrMismatch, string(e.Data)}
	default:
		return &fault{ErrPeer, string(e.Data)}
	}
}

func (f *fault) message() message {
	const maxText = 4 << 10
	msg := message{kind: kindFailure, Data: []byte(f.text[:min(len(f.text), maxText)])}
	if errors.Is(f, ErrMismatch) {
		msg.arg = 1
	}
	return msg
}
