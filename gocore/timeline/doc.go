// Package timeline keeps a process's latest operations in a ring, and turns rings into a
// trace that Perfetto opens. A ring lies in shared memory, so it can be read after its
// process has frozen or died. The package imports call, fault, plan and waits.
package timeline
