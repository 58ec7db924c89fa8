package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// The classes of failure, for errors.Is. A wait that its own context ended wraps
// context.Cause.
var (
	// ErrPeer means that another rank gave up, even on its own timeout, or hung up.
	ErrPeer = errors.New("another rank failed")
	// ErrMismatch means that ranks disagree on the size, the version or who is who.
	ErrMismatch = errors.New("ranks disagree")
	// ErrInUse means that another live job, or another user, holds the address.
	ErrInUse = errors.New("address in use")
)

// A fault reads the same on every rank, so the hub relays it word for word.
type fault struct {
	class error
	text  string
}

func (f *fault) Error() string { return f.text }
func (f *fault) Unwrap() error { return f.class }

func faultf(class error, format string, args ...any) *fault {
	return &fault{class, fmt.Sprintf(format, args...)}
}

func neverArrived(ctx context.Context, addr Address, ranks []byte) error {
	return fmt.Errorf("%s never arrived at rendezvous %s: %w",
		nameRanks(ranks), addr, context.Cause(ctx))
}

func stillWaiting(ctx context.Context, ranks ...byte) error {
	return fmt.Errorf("waiting for %s: %w", nameRanks(ranks), context.Cause(ctx))
}

// nameRanks turns an ascending list into "rank 2" or "ranks 1, 4-9".
func nameRanks(ranks []byte) string {
	if len(ranks) == 1 {
		return fmt.Sprint("rank ", ranks[0])
	}
	var parts []string
	for len(ranks) > 0 {
		run := 1
		for run < len(ranks) && ranks[run] == ranks[run-1]+1 {
			run++
		}
		if run < 3 {
			parts, ranks = append(parts, fmt.Sprint(ranks[0])), ranks[1:]
		} else {
			parts, ranks = append(parts, fmt.Sprint(ranks[0], "-", ranks[run-1])), ranks[run:]
		}
	}
	return "ranks " + strings.Join(parts, ", ")
}
