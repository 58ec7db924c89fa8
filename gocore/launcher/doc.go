// Package launcher works out a process's rank, its job's size and where the job
// meets, from arguments and from the environment that torchrun, mpirun or srun set.
//
// The environment is passed in. The package makes one system call, for MPICH, whose
// variables do not tell jobs apart. It imports only rendezvous from the project.
package launcher
