package cli_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"dfccl/gocore/cli"
	"dfccl/gocore/cuda"
)

// With this first argument, the test binary is the command.
const asCommand = "as-command"

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == asCommand {
		os.Exit(cli.Main(os.Args[:2], os.Args[2:], os.Getenv))
	}
	os.Exit(m.Run())
}

// command takes a line as a shell would, with variables before the word dfccl.
func command(t *testing.T, line string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	env, args, _ := strings.Cut(line, "dfccl")
	cmd := exec.CommandContext(ctx, os.Args[0], strings.Fields(asCommand+args)...)
	cmd.Env = append(os.Environ(), strings.Fields("GORACE=atexit_sleep_ms=0 "+env)...)
	return cmd
}

type example struct {
	line   string
	status int
	output string // A regular expression.
}

func try(t *testing.T, examples ...example) {
	for _, e := range examples {
		t.Run(e.line, func(t *testing.T) {
			cmd := command(t, e.line)
			output, _ := cmd.CombinedOutput()
			assert.Equal(t, e.status, cmd.ProcessState.ExitCode(), "%s", output)
			assert.Regexp(t, "(?s)"+e.output, string(output))
		})
	}
}

func TestCommandLine(t *testing.T) {
	try(t,
		example{"dfccl", 0, `demo .*doctor `},
		example{"dfccl dmeo", 2, `unknown command.*demo`},
		example{"dfccl demo 4", 2, `dfccl demo --help`},
		example{"dfccl demo --ranks many", 2, `--ranks`},
		example{"dfccl demo --ranks 0", 2, `from 1 to 64`},
		example{"dfccl demo --ranks 65", 2, `from 1 to 64`},
		example{"dfccl demo --iterations 0", 2, `at least 1`},
		example{"dfccl demo --device tpu", 2, `auto, cpu or gpu`},
		example{"DFCCL_TIMEOUT=soon dfccl demo", 1, `^dfccl: DFCCL_TIMEOUT is "soon"`},
		example{"CUDA_VISIBLE_DEVICES=-1 dfccl demo --device gpu", 1, `no GPU to run on`},
		example{"CUDA_VISIBLE_DEVICES=-1 dfccl doctor", 0, `run on host memory`},
		example{"CUDA_VISIBLE_DEVICES=-1 DFCCL_GPU_PATH=fast dfccl doctor", 1, `Problem: DFCCL_GPU_PATH`},
	)
}

func TestDemoOnTheCPU(t *testing.T) {
	const launchers = "RANK=5 WORLD_SIZE=3 LOCAL_RANK=x LOCAL_WORLD_SIZE=1 SLURM_STEP_ID=0 SLURM_PROCID=9 " +
		"SLURM_STEP_NUM_TASKS=3 SLURM_STEP_NUM_NODES=3 DFCCL_RENDEZVOUS=/missing "
	try(t,
		example{"dfccl demo --device cpu --ranks 1 --iterations 1", 0, `480,576 values checked.*Passed`},
		example{"CUDA_VISIBLE_DEVICES=-1 dfccl demo --iterations 2", 0, `8 ranks on the CPU.*7,689,216 values checked.*Passed`},
		example{launchers + "dfccl demo --device cpu --ranks 3 --iterations 2", 0, `Passed`},
	)
}

func TestOnTheEmulator(t *testing.T) {
	if devices, _ := cuda.Devices(); len(devices) == 0 || devices[0].Name != "emulated GPU" {
		t.Skip("the CUDA emulator is not on LD_LIBRARY_PATH")
	}
	const two, apart = "CUDA_EMULATOR_DEVICES=2 ", "CUDA_EMULATOR_DEVICES=2 CUDA_EMULATOR_PEER_ACCESS=0 "
	const demo = "dfccl demo --ranks 2 --iterations 2"
	try(t,
		example{two + demo, 0, `2 GPUs.*Path: device memory.*device sync.*daemon exits.*Passed`},
		example{apart + demo, 0, `Path: through host memory.*Passed`},
		example{"CUDA_EMULATOR_MPS=0 " + demo, 0, `take turns.*Passed`},
		example{two + "dfccl doctor", 0, `0 and 1 +unknown +yes +device memory`},
		example{apart + "dfccl doctor", 0, `0 and 1 +unknown +no +through host memory.*as a whole`},
		example{"DFCCL_GPU_PATH=host dfccl doctor", 0, `0 and 0 +same GPU +- +through host memory`},
	)
}

type endless struct {
	*exec.Cmd
	output io.Reader // Ends once the demo and all its ranks have.
	rank   int       // The pid of one.
}

// startEndless returns when the ranks have met.
func startEndless(t *testing.T) endless {
	cmd := command(t, "dfccl demo --device cpu --ranks 2 --iterations 1000000000")
	read, write, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _ = read.Close() })
	require.NoError(t, read.SetReadDeadline(time.Now().Add(time.Minute)))
	cmd.Stdout, cmd.Stderr = write, write
	require.NoError(t, cmd.Start())
	require.NoError(t, write.Close())

	output := bufio.NewReader(read)
	for line := ""; !strings.HasPrefix(line, "Path:"); {
		line, err = output.ReadString('\n')
		require.NoError(t, err)
	}
	statuses, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, status := range statuses {
		if text, _ := os.ReadFile(status); strings.Contains(string(text), fmt.Sprintf("\nPPid:\t%d\n", cmd.Process.Pid)) {
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(status)))
			require.NoError(t, err)
			return endless{cmd, output, pid}
		}
	}
	panic("the demo has no child")
}

func (e endless) kill(t *testing.T, pid int, signal unix.Signal) (status int, output string) {
	require.NoError(t, unix.Kill(pid, signal))
	began := time.Now()
	text, err := io.ReadAll(e.output)
	require.NoError(t, err)
	assert.Less(t, time.Since(began), 10*time.Second)
	_ = e.Wait()
	return e.ProcessState.ExitCode(), string(text)
}

func TestSecondDemoAndCtrlC(t *testing.T) {
	demo := startEndless(t)
	try(t, example{"dfccl demo --device cpu --ranks 2 --iterations 1", 0, `Passed`})
	status, output := demo.kill(t, demo.Process.Pid, unix.SIGINT)
	assert.Equal(t, 130, status)
	assert.Contains(t, output, "stopped by SIGINT")
}

func TestDeathOfARankEndsTheDemo(t *testing.T) {
	demo := startEndless(t)
	status, output := demo.kill(t, demo.rank, unix.SIGKILL)
	assert.Equal(t, 1, status)
	assert.Regexp(t, `ended: signal: killed|died`, output)
}

func TestRanksDieWithTheParent(t *testing.T) {
	demo := startEndless(t)
	demo.kill(t, demo.Process.Pid, unix.SIGKILL)
}
