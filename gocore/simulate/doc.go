// Package simulate makes random rounds of collectives, and finds those that deadlock
// a library whose collectives cannot be preempted.
//
// A group is a set of ranks with a number of collectives. A program is the order in
// which one rank submits the collectives of its groups, with its device syncs. A round
// is one program for each rank. A model says when a rank may start its next collective,
// which ends once every member has started it.
//
// The package is pure, and imports nothing from gocore.
package simulate
