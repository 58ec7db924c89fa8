package crew

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"

	"golang.org/x/sys/unix"
)

// Run starts command, which must call Serve, once for each element of orders. It
// passes the ranks' reports to hear, one at a time. The first failure or the end of
// ctx stops every rank, and is the result. No rank outlives the call.
func Run[Orders, Report any](
	ctx context.Context, command []string, orders []Orders, hear func(rank int, report Report),
) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var hearing sync.Mutex
	var ranks sync.WaitGroup
	for rank := range orders {
		ranks.Go(func() {
			fail := func(err error) { stop(fmt.Errorf("rank %d: %w", rank, err)) }
			err := supervise(ctx, command, orders[rank], func(l line[Report]) {
				if l.Report == nil {
					fail(errors.New(l.Failure))
					return
				}
				hearing.Lock()
				defer hearing.Unlock()
				hear(rank, *l.Report)
			})
			if err != nil {
				fail(err)
			}
		})
	}
	ranks.Wait()
	return context.Cause(ctx)
}

func supervise[Report any](ctx context.Context, command []string, orders any, hear func(line[Report])) error {
	child := exec.CommandContext(ctx, command[0], command[1:]...)
	// Out of the terminal's group, so that Ctrl-C reaches the parent alone.
	child.SysProcAttr = &unix.SysProcAttr{Setpgid: true}
	child.Stderr = os.Stderr
	input, err := child.StdinPipe()
	if err != nil {
		return err
	}
	output, err := child.StdoutPipe()
	if err != nil {
		return err
	}
	child.Cancel, child.WaitDelay = input.Close, grace
	if err := child.Start(); err != nil {
		return err
	}
	sent := json.NewEncoder(input).Encode(orders)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		var l line[Report]
		if json.Unmarshal(lines.Bytes(), &l) == nil && (l.Report != nil || l.Failure != "") {
			hear(l)
		} else {
			// The interpreter or a profiler may print too.
			fmt.Fprintln(os.Stderr, lines.Text())
		}
	}
	if err := child.Wait(); err != nil {
		return fmt.Errorf("process %d ended: %w", child.Process.Pid, err)
	}
	return sent
}
