// Package simulator is `dfccl simulate`: it reads the flags, puts each round to the
// models and to dfccl, and reports. It imports simulate and simulate/drive.
package simulator
