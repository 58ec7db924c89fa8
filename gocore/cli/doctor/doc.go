// Package doctor is `dfccl doctor`: it shows what dfccl finds on this machine, and
// what is wrong with it. Whatever the library decides, such as a GPU's kernel or a
// pair's path, it learns by having the library do it. It may import anything in
// gocore outside cli.
package doctor
