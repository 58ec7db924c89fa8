// Package shm is memory that the ranks of one host share, and a way to sleep on
// it. It uses memfd, so nothing is left behind and /dev/shm's size does not
// matter. It imports nothing from the project.
package shm
