// Package cuda is a thin binding to the CUDA driver, 12.0 or later. It opens
// libcuda.so.1 at run time, so neither the build nor a machine without a GPU
// needs any part of CUDA. It imports nothing from the project.
//
// The driver keeps the current context and the capture mode per thread, and
// goroutines move between threads. So each method of [Context] is a single call
// into C that sets both, does its work and restores them. Another thread may be
// capturing a graph during any method but [Context.Sync].
package cuda
