// Package host runs plans on host memory, through arenas in shared memory.
//
// Whoever waits, works: a blocked caller runs its communicator's scheduler, and a
// progress goroutine does so for operations that nobody waits on. The package is
// pure Go, and imports arena, call, elem, fault, match, plan, reduce, shm, task and timeline.
package host
