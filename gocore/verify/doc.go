// Package verify proves, without running it, that an operation's plans give the
// right result and neither race nor deadlock under any schedule.
//
// It follows one lane that is as wide as all lanes together; real lanes share no
// memory and no signals. A location is a chunk of a buffer, half of a staging cell
// or an inbox cell, and its value says which bytes of whose input it holds. The seats
// run in one order, with vector clocks. A wait learns only what the earliest signal
// that satisfies it knew, so the clocks hold the order that every schedule keeps. If
// they order all conflicting accesses, every schedule computes what this one did.
//
// Whether cells fit in an arena is the planner's concern. The package is pure and
// imports only plan.
package verify
