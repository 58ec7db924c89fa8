package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"dfccl/gocore/cli/demo"
	"dfccl/gocore/cli/doctor"
)

// errTold fails the command for a cause that its output already gives.
var errTold = errors.New("failed")

// Main runs the command and returns its exit status. launcher starts it again.
func Main(launcher, args []string, getenv func(string) string) int {
	root := &cobra.Command{
		Use: "dfccl", Short: "Deadlock-free collective communication on GPUs and CPUs",
		SilenceErrors: true, SilenceUsage: true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	// Cobra runs this after a subcommand's Args, so an earlier error is about the command line.
	understood := false
	root.PersistentPreRun = func(*cobra.Command, []string) { understood = true }
	root.AddCommand(
		benchCommand(launcher, getenv), demoCommand(launcher, getenv), doctorCommand(getenv), runCommand(), statusCommand(),
		simulateCommand())
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra would read the interpreter's.

	cmd, err := root.ExecuteC()
	switch {
	case err == nil:
		return 0
	case !understood:
		fmt.Fprintf(os.Stderr, "dfccl: %v\nSee `%s --help`.\n", err, cmd.CommandPath())
		return 2
	case !errors.Is(err, errTold):
		fmt.Fprintf(os.Stderr, "dfccl: %v\n", err)
	}
	if stop, ok := errors.AsType[stopped](err); ok {
		return 128 + int(stop)
	}
	return 1
}

func demoCommand(launcher []string, getenv func(string) string) *cobra.Command {
	var options demo.Options
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run all-reduces in a different order on each rank, and check every value",
		Args:  cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error { return options.Check() }),
	}
	cmd.Flags().IntVar(&options.Ranks, "ranks", 8, "number of ranks, each a process")
	cmd.Flags().IntVar(&options.Iterations, "iterations", 200, "times that each rank submits all the all-reduces")
	cmd.Flags().StringVar(&options.Device, "device", "auto", "where the buffers are: auto, cpu or gpu")
	return withRanks(cmd, launcher, getenv, demo.Rank, func(ctx context.Context, again []string) error {
		return demo.Run(ctx, options, again, cmd.OutOrStdout(), cmd.ErrOrStderr())
	})
}

func doctorCommand(getenv func(string) string) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Show the settings, driver, GPUs and paths, and any problem with them",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if doctor.Run(doctor.ThisMachine(), getenv, cmd.OutOrStdout()) > 0 {
				return errTold
			}
			return nil
		},
	}
}

// stopped is a signal, as the cause of a context's end.
type stopped unix.Signal

func (s stopped) Error() string { return "stopped by " + unix.SignalName(unix.Signal(s)) }

// untilSignal is signal.NotifyContext, but keeps the signal's number for the exit status.
func untilSignal(parent context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM)
	go func() {
		select {
		case s := <-signals:
			cancel(stopped(s.(unix.Signal)))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { signal.Stop(signals); cancel(nil) }
}
