package cli_test

import (
	"bufio"
	"encoding/json"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestSimulateCommandLine(t *testing.T) {
	const brief = " --collectives 2 --rounds 2"
	try(t,
		example{"dfccl simulate" + brief, 0, `^64 ranks.*disorder 4e-05, sync 4e-05.*512 results checked`},
		example{"dfccl simulate --grid 2 × 3 × 1" + brief, 0, `^6 ranks`},
		example{"dfccl simulate 8x16x8 --collectives 1 --rounds 1", 0, `(?m)^1024 ranks.*2048 results checked`},
		example{"dfccl simulate --groups 0-63 --disorder 50%" + brief, 0, `single-queue +2 +100.00%.*end\) +0 .*rank \d+ has its queue`},
		example{"dfccl simulate --groups 0-63 --disorder 50% --wait each" + brief, 0, `each\) +2 +100.00%`},
		example{"dfccl simulate --grid 2x2x2 --groups 0,1", 2, `not both`},
		example{"dfccl simulate --groups 0, 1", 2, `"1" is not expected`},
		example{"dfccl simulate --grid 1x65x1", 2, `at most 64.*dfccl simulate --help`},
	)
}

func TestSimulateIsSeeded(t *testing.T) {
	run := func(seed string) (output []byte, results any) {
		const line = "dfccl simulate --groups 0,1;1,2;0-3 --collectives 6 --disorder 0.3 --sync 0.3 --rounds 40 --json --seed "
		output, err := command(t, line+seed).Output()
		require.NoError(t, err)
		var report struct {
			Results []struct {
				Model      string
				Deadlocked int
				Share      float64
				Cycle      []struct{ Rank, Peer int }
			}
		}
		require.NoError(t, json.Unmarshal(output, &report))
		require.Len(t, report.Results, 4)
		for _, r := range report.Results {
			assert.Equal(t, float64(r.Deadlocked)/40, r.Share)
			assert.Equal(t, r.Model != "dfccl", r.Deadlocked > 0, r.Model)
			assert.Equal(t, r.Model != "dfccl", len(r.Cycle) > 1, r.Model)
		}
		return output, report.Results
	}
	first, results := run("7")
	again, _ := run("7")
	_, others := run("8")
	assert.Equal(t, string(first), string(again))
	assert.NotEqual(t, results, others)
}

func TestSimulateShowsProgressAndStopsOnCtrlC(t *testing.T) {
	cmd := command(t, "dfccl simulate --rounds 1e6")
	pipe, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	stderr := bufio.NewReader(pipe)
	line, _ := stderr.ReadString('\n')
	assert.Contains(t, line, "of 1000000 rounds done")
	require.NoError(t, cmd.Process.Signal(unix.SIGINT))
	rest, _ := io.ReadAll(stderr)
	assert.Contains(t, string(rest), "dfccl: stopped by SIGINT")
	assert.EqualError(t, cmd.Wait(), "exit status 130")
}
