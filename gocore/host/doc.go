// Package host runs plans on host memory, through arenas in shared memory. Inputs that lie
// in a process's heap are read in place.
//
// Whoever waits, works: a blocked caller runs its communicator's scheduler, and a
// progress goroutine does so for operations that nobody waits on. The package is pure Go, and
// imports arena, call, elem, fault, heap, match, plan, reduce, shm, task and timeline.
package host
