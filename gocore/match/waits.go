package match

import (
	"sync/atomic"

	"dfccl/gocore/plan"
)

// Tokens is a set of non-zero numbers that one rank writes and its peers read. A
// reader may see a mix of the old set and the new.
type Tokens [plan.MaxSeats]atomic.Uint64

// Waits says which synchronising calls, each known by a token, a rank's process
// cannot get past.
type Waits struct {
	Host    Tokens // Until they return, it submits nothing more.
	Streams Tokens // Until they return, some stream of its stays blocked.
}

// Store replaces the set, and drops what does not fit.
func (t *Tokens) Store(tokens []uint64) {
	for i := range t {
		var token uint64
		if i < len(tokens) {
			token = tokens[i]
		}
		if old := t[i].Load(); old != token {
			t[i].Store(token)
		} else if old == 0 {
			return
		}
	}
}

// Load returns the set.
func (t *Tokens) Load() (tokens []uint64) {
	for i := range t {
		token := t[i].Load()
		if token == 0 {
			break
		}
		tokens = append(tokens, token)
	}
	return tokens
}
