// Package bench is `dfccl bench`, which times collectives as nccl-tests does. A trial
// is one collective at one size, and a turn is a number of its calls back to back.
// It may import buffer, crew and anything in gocore outside cli.
package bench
