// Package topo asks NVML what GPUs a host has, how healthy they are and how they
// are connected. It sees all of them, whatever CUDA_VISIBLE_DEVICES says, and
// leaves CUDA untouched. It imports nothing from the project.
//
// go-nvml leaves NVML's symbols undefined, so whatever links this package must be
// bound lazily. Calling a symbol that is not there kills the process. That is why
// nothing is asked before Init has succeeded, and why the calls that some drivers
// lack are looked up first.
package topo
