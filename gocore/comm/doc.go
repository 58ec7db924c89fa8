// Package comm is the communicator: it brings the ranks together, checks each call,
// hands it to the host or the GPU executor, and watches for operations that cannot
// finish. Only the C exports and the command import it.
package comm
