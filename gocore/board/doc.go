// Package board is where a process shows how it stands: a heartbeat, its report and its
// timeline, in a memfd.
//
// Peers get the descriptor at start-up, and the status command opens it through /proc,
// which the kernel allows only to the process's own user and to root. Reading needs nothing of the
// owner, so a frozen or dead process can be read too. No socket or file is involved.
//
// The package imports shm, timeline and waits.
package board
