package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"dfccl/gocore/cli/simulator"
)

func simulateCommand() *cobra.Command {
	var (
		options    simulator.Options
		simulation *simulator.Simulation
	)
	cmd := &cobra.Command{
		Use:   "simulate [grid]",
		Short: "Count the rounds of random disorder that deadlock, without dfccl and with it",
		Example: "  dfccl simulate --grid 4x4x4 --disorder 4e-5 --sync 0.004%\n" +
			"  dfccl simulate --groups '0,1;1,2;0-3' --collectives 20 --disorder 0.2 --sync 0.2",
		Args: func(cmd *cobra.Command, args []string) (err error) {
			given := func(name string) *string {
				if flag := cmd.Flag(name); flag.Changed {
					return new(flag.Value.String())
				}
				return nil
			}
			options.Grid, options.Groups = given("grid"), given("groups")
			options.Collectives, options.Rounds = given("collectives"), given("rounds")
			if len(args) > 0 {
				// The shell has split a grid such as 4 x 4 x 4, or it was given without its flag.
				words := strings.Join(args, " ")
				if options.Groups != nil || strings.Trim(words, "0123456789xX×*, ") != "" {
					return fmt.Errorf("%q is not expected here; put quotes around a value that has spaces", words)
				}
				options.Grid = new(strings.TrimSpace(cmd.Flag("grid").Value.String() + " " + words))
			}
			simulation, err = options.Parse()
			return err
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, release := untilSignal(cmd.Context())
			defer release()
			return simulation.Run(ctx, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	flags.String("grid", "", "degrees of parallelism, tensor x data x pipeline (default 4x4x4)")
	flags.String("groups", "", "explicit groups of ranks in place of a grid, such as '0,1;1,2;0-3'")
	flags.String("collectives", "", "per group: one count, tensor,data, or one for each group (default 400,1200, or 400 with --groups)")
	flags.String("rounds", "", "how many to run (default 100 at 4x4x4, and about as much work at other sizes)")
	flags.StringVar(&options.Disorder, "disorder", "4e-5", "probability that a rank passes over its next collective")
	flags.StringVar(&options.Sync, "sync", "4e-5", "probability that a device sync follows a submission")
	flags.StringVar(&options.Resident, "resident", "2", "collectives that fill a GPU, in the resource model")
	flags.StringVar(&options.Models, "models", "all", "any of single-queue, resource, sync and dfccl, with commas")
	flags.StringVar(&options.Wait, "wait", "end", "where the ranks wait for dfccl: at the end, at every sync, or after each call")
	flags.Uint64Var(&options.Seed, "seed", 1, "fixes the rounds and the schedule")
	flags.BoolVar(&options.JSON, "json", false, "print the report as JSON")
	return cmd
}
