// Package heap is host memory that the ranks can read in place.
//
// A process cuts all such memory from one sparse file, which its peers get when they first meet it.
// They map the file and not the allocations, so no mapping can be stale and none is ever recalled.
// Freeing punches a hole in the file, which takes the pages from every process at once.
//
// The package imports fault and shm.
package heap
