// Package plan holds the algorithms, as data that both executors run.
//
// The members of an operation sit in seats: a collective's seats are its ranks,
// and a send and its receive are seats 0 and 1. Each seat has a Program, a short
// list of steps that does not depend on the operation's size. Programs see the
// user's buffers as equal pieces. A piece is cut into chunks, which are dealt to
// independent lanes; a lane loops over the program, and in each round handles
// one chunk of every piece.
//
// A Plan gives an operation up to two programs. The eager one pushes data into
// the peers' inboxes before they have arrived, and is used only if every seat
// could get a credit for that. Otherwise the staged one runs, once all seats have
// arrived and it is the operation's turn to use the staging memory. An operation too
// large to be eager may have a direct program, which takes the staged one's place if
// every buffer is mapped by the seats that use it.
//
// The package is pure and imports nothing from the project.
package plan
