package cli_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"dfccl/gocore/cuda"
)

const quickBench = "dfccl bench --repetitions 2 -n 2 "

func TestBenchRefusals(t *testing.T) {
	try(t,
		example{"dfccl bench all_reduse", 2, `"all_reduse".*one of all_reduce, `},
		example{"dfccl bench --ranks 0", 2, `from 1 to 64`},
		example{"dfccl bench --device tpu", 2, `auto, cpu, gpu`},
		example{"dfccl bench --dtype float7", 2, `one of float32, `},
		example{"dfccl bench --op xor", 2, `xor is not defined on float32`},
		example{"dfccl bench broadcast --op max", 2, `--op is only for`},
		example{"dfccl bench --sizes 1K,lots", 2, `"lots" is not a size`},
		example{"dfccl bench --sizes=", 2, `empty`},
		example{"dfccl bench --sizes 1K -e 1M", 2, `does not go with`},
		example{"dfccl bench -b 2M -e 1M", 2, `above --max-bytes`},
		example{"dfccl bench -f 1", 2, `at least 2`},
		example{"dfccl bench -n 0", 2, `at least 1`},
		example{"dfccl bench --device cpu --ranks 64 --sizes 1T", 1, `need 128 TiB of host memory`},
		example{"CUDA_VISIBLE_DEVICES=-1 dfccl bench --device gpu", 1, `no GPU to run on`},
		example{"RANK=0 WORLD_SIZE=2 DFCCL_RENDEZVOUS=x dfccl bench --ranks 3", 1, `the launcher started 2`},
		example{"RANK=0 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2 dfccl bench", 1, `several hosts`},
	)
}

func TestBenchOnTheCPU(t *testing.T) {
	const cpu = quickBench + "--device cpu "
	try(t,
		example{cpu + "-b 1k -e 5kb", 0, `Ranks: 2, on the CPU.*busbw.* 1024 +256 +float32 +sum .* 4096 .*Passed`},
		example{cpu + "all --ranks 3 --sizes 1,300001 -d bf16 -o avg", 0, `# gather.*# barrier.*# send_recv.*Passed`},
		example{cpu + "all --ranks 1 --sizes 100 -d complex64 -o premul_sum", 0, `Passed`},
		example{"RANK=0 WORLD_SIZE=1 " + cpu + "AllToAll --ranks 3 --sizes 100 -d bool", 0, `Ranks: 3.* 99 +33 +bool +none.*Passed`},
	)
}

func TestBenchOnTheEmulator(t *testing.T) {
	if devices, _ := cuda.Devices(); len(devices) == 0 || devices[0].Name != "emulated GPU" {
		t.Skip("the CUDA emulator is not on LD_LIBRARY_PATH")
	}
	try(t,
		example{quickBench + "all --sizes 10,70001 -d half -o premul_sum", 0, `emulated GPU.*not the links.*Passed`},
		example{"CUDA_EMULATOR_DEVICES=3 " + quickBench + "--sizes 1K -d int8 -o min", 0, `Ranks: 3.*Passed`},
		example{"CUDA_EMULATOR_MPS=0 DFCCL_GPU_PATH=host " + quickBench + "--sizes 1K", 0, `through host memory.*take turns.*Passed`},
	)
}

func TestBenchJoinsALaunchersJob(t *testing.T) {
	line := "RANK=%d WORLD_SIZE=2 DFCCL_RENDEZVOUS=%s " + quickBench + "reduce_scatter --device cpu --sizes 1K,1M --json"
	where := t.TempDir()
	var silent strings.Builder
	second := command(t, fmt.Sprintf(line, 1, where))
	second.Stdout, second.Stderr = &silent, &silent
	require.NoError(t, second.Start())
	output, err := command(t, fmt.Sprintf(line, 0, where)).Output()
	require.NoError(t, err)
	require.NoError(t, second.Wait())
	assert.Empty(t, silent.String())

	var counts []any
	for text := range strings.Lines(string(output)) {
		var row map[string]any
		require.NoError(t, json.Unmarshal([]byte(text), &row))
		assert.Subset(t, row, map[string]any{"collective": "reduce_scatter", "ranks": 2.0, "device": "cpu", "wrong": 0.0})
		assert.Len(t, row["samples_us"], 2)
		counts = append(counts, row["count"])
	}
	assert.Equal(t, []any{128.0, 131072.0}, counts)
}

func TestCtrlCStopsTheBench(t *testing.T) {
	cmd := command(t, "dfccl bench --device cpu --sizes 1K -n 2000000000")
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	_, err = bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	require.NoError(t, cmd.Process.Signal(unix.SIGINT))
	_, _ = io.Copy(io.Discard, output)
	_ = cmd.Wait()
	assert.Equal(t, 130, cmd.ProcessState.ExitCode())
}
