// Package rendezvous lets the ranks of one host find each other, and swap bytes
// and file descriptors, over Unix sockets.
//
// Rank 0 is the hub: it listens, and relays everything. The other ranks are
// members, each with one link to the hub. Only processes of one user can meet.
//
// It imports nothing from the project.
package rendezvous
