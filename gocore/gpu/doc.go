// Package gpu runs plans on device memory, by launching the daemon kernel.
//
// An Engine is the scheduler of one CUDA context, and a Team is one rank of one
// communicator on it. No lock is held across a CUDA call that anything but another
// CUDA call needs, because any launch can be stuck behind another thread's cudaFree.
// For the same reason the host never has to launch for a stream to be unblocked:
// the daemon that it starts only adds overlap.
//
// The package imports abi, arena, call, cuda, elem, fault, match, plan, rendezvous,
// share, shm, task and timeline.
package gpu
