// Package waits is the wait-for graph, and the reports that processes build it from.
//
// A node is an event: an operation's end, the return of a synchronising call, or a
// process's next submission. An edge says that one event cannot come before another. That
// stays true once it has been seen, so edges need no common snapshot: each process
// publishes its own, and passes on those that it has heard. Events that need each other
// never come.
//
// The package is pure and imports nothing from the project.
package waits
