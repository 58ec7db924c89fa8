// Package cli is the dfccl command: its flags, its help and its exit status. The
// work of each subcommand is in a package below this one, which may import anything
// in gocore. Only the C exports import cli.
//
// Every job loads the library that holds the command, so neither this package nor
// those below it may do any work when they are initialised.
package cli
