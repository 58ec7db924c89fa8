package crew

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"
)

// grace is how long a rank has to stop by itself.
const grace = 2 * time.Second

// A line is what a rank writes. It has one of its fields set.
type line[Report any] struct {
	Report  *Report `json:"report,omitempty"`
	Failure string  `json:"failure,omitempty"`
}

// A Rank is a child's link to its parent, for one goroutine to use.
type Rank[Orders, Report any] struct {
	Orders Orders
	// Context ends when the rank is to stop.
	Context context.Context
	output  *json.Encoder
}

// Serve takes over the process's standard input and output. If the process lingers
// once it has been told to stop, Serve ends it.
func Serve[Orders, Report any]() (*Rank[Orders, Report], error) {
	r := &Rank[Orders, Report]{output: json.NewEncoder(os.Stdout)}
	if err := json.NewDecoder(os.Stdin).Decode(&r.Orders); err != nil {
		return nil, fmt.Errorf("reading this rank's orders: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	r.Context = ctx
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
		time.Sleep(grace)
		os.Exit(1)
	}()
	return r, nil
}

// Report sends a report, unless the parent has stopped listening.
func (r *Rank[Orders, Report]) Report(report Report) { r.send(line[Report]{Report: &report}) }

// Fail returns once the parent has settled on a cause. Call it before giving up
// anything that peers depend on, or their complaints may arrive first.
func (r *Rank[Orders, Report]) Fail(err error) {
	r.send(line[Report]{Failure: err.Error()})
	<-r.Context.Done()
}

func (r *Rank[Orders, Report]) send(l line[Report]) {
	if r.Context.Err() == nil {
		_ = r.output.Encode(l) // It fails only if the parent has gone, which ends Context.
	}
}
