package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"dfccl/gocore/cli/status"
)

func statusCommand() *cobra.Command {
	var options status.Options
	cmd := &cobra.Command{
		Use:   "status [PID]",
		Short: "Show each rank's pending operations, and who is holding up whom",
		Long:  "Show this user's live jobs, or the one that process PID is a rank of.",
		Args: cobra.MatchAll(cobra.MaximumNArgs(1), func(_ *cobra.Command, args []string) (err error) {
			for _, arg := range args {
				if options.PID, err = strconv.Atoi(strings.TrimSpace(arg)); err != nil || options.PID <= 0 {
					return fmt.Errorf("%q is not a process's number", arg)
				}
			}
			return nil
		}),
		RunE: func(cmd *cobra.Command, _ []string) error { return status.Run(options, cmd.OutOrStdout()) },
	}
	cmd.Flags().BoolVar(&options.JSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&options.Trace, "trace", "", "also write the timeline to `FILE`, for Perfetto")
	return cmd
}
