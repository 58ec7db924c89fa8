// Package match pairs up the ranks' calls, in a table that they share.
//
// The first rank to submit an operation takes a slot for it and leaves its
// signature there. The others find the slot by the operation's name, and compare.
// No rank waits for another to do this, and a rank that disagrees never starts
// the operation, so executors deal only in slots and never see a mismatch.
//
// The table also holds how far each seat has got, the communicator's failure, and who
// goes on after one.
// The package imports arena, call, elem, fault, plan and shm.
package match
