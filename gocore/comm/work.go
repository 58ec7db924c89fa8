package comm

import (
	"time"

	"dfccl/gocore/call"
	"dfccl/gocore/cuda"
	"dfccl/gocore/gpu"
	"dfccl/gocore/host"
	"dfccl/gocore/proxy"
)

// Work is a submitted operation. One of host, errand, gpu and wildcard is set.
type Work struct {
	outcome *call.Work
	comm    *Comm
	peer    int

	host     *host.Job
	errand   *proxy.Job
	gpu      *gpu.Work
	id       identity // If gpu.
	wildcard *wildcard
}

// current returns the receive that a wildcard has become, and otherwise w.
func (w *Work) current() *Work {
	if w.wildcard != nil {
		if bound := w.wildcard.bound.Load(); bound != nil {
			return bound
		}
	}
	return w
}

// Peer returns the other end of a send or a receive, or call.AnySource.
func (w *Work) Peer() int { return w.current().peer }

// Notify calls callback once the operation has ended. That does not count as telling the program
// of a failure, since a callback may only be there to free the buffers.
func (w *Work) Notify(callback func(error)) { w.outcome.Notify(callback) }

// Test reports whether the operation has ended, and its failure.
func (w *Work) Test() (ended bool, err error) {
	if w = w.current(); w.gpu != nil {
		w.gpu.Poll()
	}
	if !w.outcome.Ended() {
		return false, nil
	}
	return true, w.comm.tell(w.outcome.Err())
}

// Wait orders a stream behind a device operation. For a host operation, or with
// call.NoStream, it blocks.
func (w *Work) Wait(stream uintptr) error { return w.comm.tell(w.wait(stream)) }

func (w *Work) wait(stream uintptr) error {
	if w.wildcard != nil {
		if err := w.wildcard.await(w.comm.interrupt); err != nil {
			return err
		}
	}
	if w = w.current(); w.gpu != nil {
		defer w.comm.passed.heed(w.id) // It may be passed over meanwhile.
		if stream == call.NoStream {
			return w.gpu.Wait(w.comm.interrupt)
		}
		return w.comm.engine.Order(cuda.Stream(stream), w.gpu)
	}
	if w.outcome.Ended() || !w.comm.hold() {
		return w.outcome.Err()
	}
	defer w.comm.release()
	if w.errand != nil {
		return w.comm.proxy.Wait(w.errand, w.comm.interrupt)
	}
	return w.comm.host.Wait(w.host, w.comm.interrupt)
}

// giveUp gets back the buffers of an operation whose caller is about to be told that it failed.
func (w *Work) giveUp(cause error) {
	if ended, _ := w.Test(); !ended {
		w.comm.giveUp(cause)
	}
	if w.gpu != nil && w.comm.settings.hold {
		return // It keeps them until the program aborts.
	}
	for deadline := time.Now().Add(gpu.Patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if ended, _ := w.Test(); ended {
			return
		}
	}
}
