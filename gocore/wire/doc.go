// Package wire is tagged messaging between processes on different hosts.
//
// A process has one Node, which knows other processes as Peers. A peer has links:
// byte streams that outlive the TCP connection under them, since each side keeps
// what the other has not acknowledged. The control link carries everything small.
// The lanes carry the chunks of large payloads, unless a Fabric does, until it fails.
//
// Every send makes one offer on the control link, and the receiver pairs offers with
// receives. A small offer brings its payload and uses up credit. Any other is a
// notice, whose payload moves only after a grant. So whatever arrives has a place to
// go, and an unmatched operation never blocks a link.
//
// Whoever waits, works: sockets never block, and Poll drives them on the caller's
// thread. One lock guards a node and all that it owns. Only pumps work outside it.
//
// It imports only fault from the project.
package wire
