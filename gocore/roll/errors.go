package roll

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"dfccl/gocore/rendezvous"
)

// A fault reads the same on every rank, so the hub relays it word for word.
type fault struct {
	class error
	text  string
}

func (f *fault) Error() string { return f.text }
func (f *fault) Unwrap() error { return f.class }

func faultf(class error, format string, args ...any) error {
	return &fault{class, fmt.Sprintf(format, args...)}
}

// farewell is the frame in which a rank tells of its failure.
func farewell(rank int, err error) []byte {
	kind, text := kindFailure, fmt.Sprintf("rank %d: %v", rank, err)
	if f, ok := errors.AsType[*fault](err); ok {
		if text = f.text; errors.Is(f, rendezvous.ErrMismatch) {
			kind = kindMismatch
		}
	}
	return append([]byte{kind}, text[:min(len(text), MaxCard)]...)
}

// failure explains what came from rank in place of the expected frame.
func failure(rank int, frame []byte, err error) error {
	switch {
	case err == nil && frame[0] == kindFailure:
		return &fault{rendezvous.ErrPeer, string(frame[1:])}
	case err == nil && frame[0] == kindMismatch:
		return &fault{rendezvous.ErrMismatch, string(frame[1:])}
	case err == nil, errors.Is(err, errGarbage), errors.Is(err, errForged):
		return faultf(rendezvous.ErrPeer, "rank %d sent %v", rank, errGarbage)
	default:
		return faultf(rendezvous.ErrPeer, "rank %d hung up during the roll call", rank)
	}
}

// neverArrived takes a clue to why, or nil.
func (c *caller) neverArrived(ctx context.Context, who string, clue error) error {
	where := c.desk.String()
	if clue != nil {
		where += fmt.Sprintf(" (%v)", clue)
	}
	return fmt.Errorf("%s never arrived at %s: %w", who, where, context.Cause(ctx))
}

// nameRanks turns an ascending list into "rank 2" or "ranks 1, 4-9", and cuts a long one short.
func nameRanks(ranks []int) string {
	const maxParts = 32
	if len(ranks) == 1 {
		return fmt.Sprint("rank ", ranks[0])
	}
	var parts []string
	for len(ranks) > 0 && len(parts) < maxParts {
		run := 1
		for run < len(ranks) && ranks[run] == ranks[0]+run {
			run++
		}
		if run < 3 {
			parts, ranks = append(parts, fmt.Sprint(ranks[0])), ranks[1:]
		} else {
			parts, ranks = append(parts, fmt.Sprint(ranks[0], "-", ranks[run-1])), ranks[run:]
		}
	}
	text := "ranks " + strings.Join(parts, ", ")
	if len(ranks) > 0 {
		text += fmt.Sprintf(" and %d more", len(ranks))
	}
	return text
}
