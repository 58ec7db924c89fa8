// Package arena lays out the memory that each rank of a communicator lets its
// peers write to, and defines the words that they write. Both executors speak
// this protocol, which docs/design.md explains.
//
// Every word has one writer at a time, so peers need stores but no atomics. On a GPU
// only the arena's owner reads it; package host says where it differs. The package is pure and imports only plan.
package arena
