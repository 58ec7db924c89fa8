// Package arena lays out the memory that each rank of a communicator lets its
// peers write to, and defines the words that they write. Both executors speak
// this protocol, which docs/design.md explains.
//
// Every word has one writer at a time and is read only by the arena's owner, so
// peers need stores but no atomics. The package is pure and imports only plan.
package arena
