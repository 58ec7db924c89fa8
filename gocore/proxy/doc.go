// Package proxy runs operations that span hosts, by the plans of package hier.
//
// A step within a host is a part: a whole operation of that host's executors. A step between
// hosts is a message on the wire. Both are named after the operation and its signature, so ranks
// that disagree exchange no data. Each operation has scratch memory to itself, so none waits for
// another's.
//
// Whoever waits for an operation on host memory does the work, and otherwise a goroutine does. On a
// GPU, a kernel stands for the operation on its stream, and serves its parts from the submission
// queue meanwhile, unless it ferries. So no progress depends on a CUDA call.
//
// The package imports arena, call, cuda, elem, fault, gpu, hier, host, match, plan, reduce, shm, task, timeline,
// waits and wire.
package proxy
