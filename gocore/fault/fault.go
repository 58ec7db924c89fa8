// Package fault is the error type that crosses the C ABI. It imports nothing
// from the project.
package fault

import (
	"errors"
	"fmt"
)

// Code says what kind of failure an error is. The numbers are dfccl_status's.
type Code uint32

// The codes.
const (
	OK Code = iota
	Invalid
	Limit
	Closed
	Mismatch
	Peer
	Timeout
	Interrupted
	System
	Forked
	Internal
	Deadlock
)

// Error is a failure with its code.
type Error struct {
	Code Code
	Text string
	// Groups holds, for a Deadlock, the communicators on the cycle. All of them fail.
	Groups []uint64
	// Relayed is set if the failure was found on another host.
	Relayed bool
}

func (e *Error) Error() string { return e.Text }

// New formats an error.
func New(code Code, format string, args ...any) error {
	return &Error{Code: code, Text: fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of err. An error that has none came from the
// operating system or the driver.
func CodeOf(err error) Code {
	if err == nil {
		return OK
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return System
}
