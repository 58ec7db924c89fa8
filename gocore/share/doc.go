// Package share lets ranks use each other's GPU allocations, through CUDA's IPC handles.
//
// The program names the allocations whose freeing it will announce. When an operation could
// have used one, its owner opens a window on it in the communicator's shared memory, and the
// readers map it. All CUDA calls are made by one background goroutine, and no operation waits
// for it: until every reader has answered, operations are staged.
//
// To take an allocation back, the owner stops offering it, waits for its own operations on it to
// end, and recalls its windows. Unmapping waits for resident kernels, so a reader does it only
// when it has nothing pending. That can take any time, so the owner never waits for long.
//
// The package imports cuda, fault, plan and shm.
package share
