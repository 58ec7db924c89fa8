// Package drive takes the real matching table and host scheduler through simulated rounds.
//
// Each group is a communicator, and each collective a keyed all-reduce whose result is
// checked. One goroutine steps all the ranks, so a seed fixes the schedule, and a
// deadlock is a state in which nothing can move, not a timeout.
//
// The package imports simulate. Only communicator.go imports the rest of gocore.
package drive
