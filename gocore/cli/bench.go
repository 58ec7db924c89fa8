package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"dfccl/gocore/cli/bench"
)

func benchCommand(launcher []string, getenv func(string) string) *cobra.Command {
	var flags bench.Flags
	var options bench.Options
	cmd := &cobra.Command{
		Use:   "bench [COLLECTIVE...]",
		Short: "Time collectives over a range of sizes, and check every value",
		Long: "Time collectives over a range of sizes, and check every value.\n\n" +
			"A collective is all_reduce (the default), all_gather, reduce_scatter, broadcast, reduce,\n" +
			"gather, scatter, all_to_all, send_recv or barrier, and all stands for every one.\n" +
			"Under torchrun, mpirun or srun, each process is a rank. Otherwise bench starts the ranks.",
		Example: "  dfccl bench --ranks 4 -b 1K -e 256M\n" +
			"  mpirun -n 8 dfccl bench all_gather reduce_scatter --dtype bfloat16 --sizes 1M,64M --json",
		Args: func(cmd *cobra.Command, collectives []string) (err error) {
			flags.Collectives, flags.Given = collectives, cmd.Flags().Changed
			options, err = flags.Parse()
			return err
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.IntVar(&flags.Ranks, "ranks", 0, "number of ranks to start (default one for each GPU, and at least 2)")
	f.StringVar(&flags.Device, "device", "auto", "where the buffers are: auto, cpu or gpu")
	f.StringVarP(&flags.Type, "dtype", "d", "float32", "type of the elements")
	f.StringVarP(&flags.Op, "op", "o", "sum", "operator of the collectives that reduce")
	f.StringVarP(&flags.Least, "min-bytes", "b", "1K", "first size of a rank's larger buffer")
	f.StringVarP(&flags.Most, "max-bytes", "e", "64M", "size to stop at")
	f.IntVarP(&flags.Factor, "factor", "f", 4, "from each size to the next")
	f.StringSliceVar(&flags.Sizes, "sizes", nil, "sizes in place of a range, such as 1000,1M,1.5GiB")
	f.IntVar(&flags.Repetitions, "repetitions", 7, "timed turns at each size")
	f.IntVarP(&flags.Iterations, "iterations", "n", 0, "calls in a turn (default as many as take 10 ms)")
	f.BoolVar(&flags.JSON, "json", false, "print a JSON object for each row, in place of the table")
	return withRanks(cmd, launcher, getenv, bench.Rank, func(ctx context.Context, again []string) error {
		err := bench.Run(ctx, options, again, getenv, cmd.OutOrStdout(), cmd.ErrOrStderr())
		if errors.Is(err, bench.ErrWrong) {
			return errTold
		}
		return err
	})
}
