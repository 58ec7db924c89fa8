// Package launcher works out a process's rank, its job's size and where the job
// meets, from arguments and from the environment that torchrun, mpirun or srun set.
//
// The environment is passed in. Resolve asks the system only about Hydra's socket, since
// MPICH's variables do not tell jobs apart. The package imports only rendezvous and roll
// from the project.
package launcher
