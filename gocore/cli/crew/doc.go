// Package crew runs the ranks of one of the command's own jobs as child processes.
// It imports nothing from the project.
//
// A rank reads its orders from standard input and writes reports to standard output,
// both as JSON. The end of its input tells it to stop, and comes by itself if the
// parent dies. A signal is the last resort, because killing a client of MPS while
// its kernel runs can take down the GPU's other clients.
package crew
