// Package demo is `dfccl demo`, the disorder test of the DFCCL paper: each rank
// submits the same keyed all-reduces in an order of its own, and checks every value.
// It may import buffer, crew and anything in gocore outside cli.
package demo
