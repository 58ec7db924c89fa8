package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const rankVariable, nameVariable = "RENDEZVOUS_TEST_RANK", "RENDEZVOUS_TEST_NAME"

func TestMain(m *testing.M) {
	if rank, err := strconv.Atoi(os.Getenv(rankVariable)); err == nil {
		if err := runLimitedRank(rank); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	// The poller's descriptors last for good, so they must predate any count of leaks.
	time.Sleep(time.Millisecond)
	m.Run()
}

func runLimitedRank(rank int) error {
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1024, Max: 1024}); err != nil {
		return err
	}
	if os.Geteuid() == 0 { // Root is exempt from the limit on descriptors in flight.
		const nobody = 65534
		if err := syscall.Setuid(nobody); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 4*patience)
	defer cancel()
	m, err := Join(ctx, Address{Name: os.Getenv(nameVariable)}, rank, MaxSize, "v1")
	if err != nil {
		return err
	}
	return errors.Join(swapFiles(ctx, m, 0), swapFiles(ctx, m, 1), m.Close())
}

func TestLargestMeetingUnderTheUsualLimit(t *testing.T) {
	name := setUp(t).Name
	self, err := os.Executable()
	require.NoError(t, err)
	require.NoError(t, errors.Join(each(MaxSize, func(rank int) error {
		cmd := exec.CommandContext(t.Context(), self)
		cmd.Env = append(os.Environ(), fmt.Sprint(rankVariable, "=", rank), nameVariable+"="+name)
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("rank %d: %w: %s", rank, err, output)
		}
		return nil
	})...))
}
