// Package roll holds the roll call with which a job that spans hosts starts: every
// rank hands in a card, and gets everyone's.
//
// Rank 0 is the hub. It listens on a TCP port until the call ends, and the other ranks,
// the members, connect to it. A Desk says how they find it: at agreed ports, or by a
// note that it pins on the launcher's board or at a ticket's booth. A note holds the hub's
// addresses and a token that is new for each call.
//
// Everything after the hub's greeting is sealed with a key made from the job's label,
// its secret and the token. Whoever knows all three can pass for any rank.
//
// It imports only rendezvous from the project, for the classes of failure.
package roll
