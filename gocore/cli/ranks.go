package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"dfccl/gocore/comm"
)

// withRanks completes a command whose ranks are processes. lead is its body, and starts each of
// them by the words in again, which reach rank through a hidden subcommand.
func withRanks(cmd *cobra.Command, launcher []string, getenv func(string) string,
	rank func(getenv func(string) string) error, lead func(ctx context.Context, again []string) error,
) *cobra.Command {
	hidden := &cobra.Command{
		Use: "rank", Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return rank(getenv) },
	}
	cmd.AddCommand(hidden)
	cmd.RunE = func(*cobra.Command, []string) error {
		if _, err := comm.ReadSettings(getenv); err != nil {
			return err
		}
		ctx, release := untilSignal(cmd.Context())
		defer release()
		return lead(ctx, slices.Concat(launcher, []string{cmd.Name(), hidden.Name()}))
	}
	return cmd
}
