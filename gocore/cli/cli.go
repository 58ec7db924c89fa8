// Package cli is the dfccl command.
package cli

// Main runs the command and returns its exit status. launcher starts it again.
func Main(_, _ []string, _ func(string) string) int { return 2 }
