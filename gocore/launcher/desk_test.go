package launcher

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"dfccl/gocore/rendezvous"
	"dfccl/gocore/roll"
)

const (
	agents    = torchrun + "WORLD_SIZE=128;TORCHELASTIC_USE_AGENT_STORE=True;"
	pods      = "RANK=1;WORLD_SIZE=2;MASTER_ADDR=master-0;MASTER_PORT=23456;"
	srunHosts = srun + "SLURM_STEP_NUM_NODES=2;SLURM_STEP_NODELIST=n[07-08];"
	fourPorts = `(2\d{4},){3}2\d{4}$`
)

func deskOf(t *testing.T, args arguments, env string) roll.Desk {
	t.Helper()
	place, err := resolve(args, env)
	require.NoError(t, err)
	require.NotNil(t, place.Desk)
	return place.Desk
}

func TestDesks(t *testing.T) {
	for name, c := range map[string]struct {
		args                    arguments
		env, host, desk, spread string
	}{
		"torchrun":        {none, agents, "node", "store node:29500", "WORLD_SIZE=128 but LOCAL_WORLD_SIZE=4"},
		"in srun":         {none, srunHosts + agents, "node", "store", "WORLD_SIZE=128 but LOCAL_WORLD_SIZE=4"},
		"no agent store":  {none, torchrun + "WORLD_SIZE=8", "node", "tcp://node:" + fourPorts, "WORLD_SIZE=8 but LOCAL_WORLD_SIZE=4"},
		"with a volume":   {none, agents + "DFCCL_RENDEZVOUS=/v", "node", "store", "WORLD_SIZE=128 but LOCAL_WORLD_SIZE=4"},
		"pods":            {none, pods, "master-0", "tcp://master-0:" + fourPorts, ""},
		"spawned on many": {arguments{9, 16, ""}, "MASTER_ADDR=fd00::1;MASTER_PORT=1", "fd00::1", `tcp://\[fd00::1\]:`, ""},
		"Open MPI": {
			none, openMPI5 + "OMPI_COMM_WORLD_SIZE=6", "", "mpirun's", "OMPI_COMM_WORLD_SIZE=6 but OMPI_COMM_WORLD_LOCAL_SIZE=3",
		},
		"srun":        {none, srunHosts, "n07", "tcp://n07:" + fourPorts, "SLURM_STEP_NUM_NODES=2"},
		"copied RANK": {none, srunHosts + "RANK=5;WORLD_SIZE=6", "n07", "tcp://n07:", "SLURM_STEP_NUM_NODES=2"},
		"argument":    {arguments{1, 100, "tcp://[::1]:5000"}, "", "::1", `^tcp://\[::1\]:5000$`, ""},
		"setting":     {none, srunHosts + "DFCCL_RENDEZVOUS=tcp://a:1", "a", "^tcp://a:1$", "SLURM_STEP_NUM_NODES=2"},
	} {
		t.Run(name, func(t *testing.T) {
			place, err := resolve(c.args, c.env+";DFCCL_SECRET=hush")
			require.NoError(t, err)
			require.Regexp(t, c.desk, place.Desk.String())
			require.Equal(t, c.host, place.Desk.Host())
			require.Equal(t, c.spread, place.Spread)
			require.NotContains(t, fmt.Sprintf("%+v", place), "hush")
		})
	}
}

func TestOneHostHasNoDesk(t *testing.T) {
	for name, c := range map[string]struct {
		args arguments
		env  string
	}{
		"many ranks":         {arguments{0, 65, "job"}, ""},
		"loopback master":    {none, pods + "MASTER_ADDR=127.0.0.1"},
		"localhost":          {none, pods + "MASTER_ADDR=localhost"},
		"a local size":       {none, pods + "LOCAL_WORLD_SIZE=2"},
		"a name":             {none, pods + "DFCCL_RENDEZVOUS=job"},
		"one node of srun's": {none, srun + pods + "WORLD_SIZE=6"},
		"torchrun on each":   {none, srunHosts + "SLURM_STEP_NUM_TASKS=4;" + torchrun},
		"a worker's group":   {arguments{1, 2, ""}, agents},
		"alone":              {arguments{0, 1, "tcp://a:1"}, ""},
	} {
		place, err := resolve(c.args, c.env)
		require.NoError(t, err, name)
		require.Nil(t, place.Desk, name)
		require.Empty(t, place.Spread, name)
	}
}

func TestHostsAgreeAndJobsDiffer(t *testing.T) {
	step := deskOf(t, none, srunHosts)
	require.Equal(t, step, deskOf(t, none, srunHosts+"SLURM_PROCID=0;SLURM_LOCALID=0"))
	require.NotEqual(t, step.String(), deskOf(t, none, srunHosts+"SLURM_STEP_ID=4").String())
	require.NotEqual(t, step.String(), deskOf(t, none, srunHosts+"SLURM_JOB_ID=78").String())

	const run = torchrun + "WORLD_SIZE=8;"
	require.Equal(t, deskOf(t, none, run), deskOf(t, none, run+"TORCHELASTIC_RESTART_COUNT=1"))
	require.NotEqual(t, deskOf(t, none, run), deskOf(t, none, run+"TORCHELASTIC_RUN_ID=other"))

	ports := portsFor("job", 0)
	require.Equal(t, ports[1:], portsFor("job", ports[0]))
}

func TestBadTCPAddresses(t *testing.T) {
	for _, where := range []string{"tcp://", "tcp://a", "tcp://:1", "tcp://a:0", "tcp://a:65536", "tcp://::1:5"} {
		_, err := resolve(arguments{0, 2, where}, "")
		require.ErrorContains(t, err, "tcp://HOST:PORT", where)
	}
}

func TestFirstHost(t *testing.T) {
	for list, want := range map[string]string{
		"a": "a", "a,b": "a", "n[007-010]": "n007", "n[3,5-6],m": "n3", "a,n[1-2]": "a",
		"r[2-3]-n[07,09]-ib,login": "r2-n07-ib", "gpu-a-[9]": "gpu-a-9", "n[1": "", "": "",
	} {
		require.Equal(t, want, firstHost(list), list)
	}
}

func TestRanksMeetAtTheirDesks(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	env := fmt.Sprintf("%sSLURM_STEP_NUM_TASKS=2;DFCCL_RENDEZVOUS=tcp://%v;", srunHosts, listener.Addr())
	hub := deskOf(t, none, env+"SLURM_PROCID=0;DFCCL_SECRET=a")
	go func() { _, _ = roll.Call(ctx, hub, 0, 2, []byte("zero")) }()

	_, err = roll.Call(ctx, deskOf(t, none, env+"SLURM_PROCID=1"), 1, 2, nil)
	require.ErrorIs(t, err, rendezvous.ErrMismatch)
	cards, err := roll.Call(ctx, deskOf(t, none, env+"SLURM_PROCID=1;DFCCL_SECRET=a"), 1, 2, []byte("one"))
	require.NoError(t, err)
	require.Equal(t, [][]byte{[]byte("zero"), []byte("one")}, cards)
}

// The proxy's socket is one that another process made, so the test runs again as a child.
func TestHydraSocket(t *testing.T) {
	const hosts = mpich + "PMI_SIZE=4;PMI_FD="
	if os.Getenv("HYDRA_TEST_CHILD") != "" {
		require.Contains(t, deskOf(t, none, hosts+"3").String(), "mpiexec's")
		return
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	defer unix.Close(pair[1])
	socket := os.NewFile(uintptr(pair[0]), "socket")
	defer socket.Close()
	_, err = resolve(none, fmt.Sprint(hosts, pair[0]))
	require.ErrorContains(t, err, "nowhere to meet")

	child := exec.Command(os.Args[0], "-test.run=^TestHydraSocket$")
	child.Env, child.ExtraFiles = append(os.Environ(), "HYDRA_TEST_CHILD=1"), []*os.File{socket}
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestHost(t *testing.T) {
	host := func(dir, name string) string {
		id, err := Host(rendezvous.Address{Dir: dir, Name: name})
		require.NoError(t, err)
		return id
	}
	dir, alias := t.TempDir(), filepath.Join(t.TempDir(), "alias")
	require.NoError(t, os.Symlink(dir, alias))
	require.Equal(t, host("", "a"), host("", "b"))
	require.Equal(t, host(dir, ""), host(alias, ""))
	require.NotEqual(t, host(dir, ""), host("", ""))
	require.NotEqual(t, host(dir, ""), host(t.TempDir(), ""))
	_, err := Host(rendezvous.Address{Dir: dir + "/missing"})
	require.ErrorIs(t, err, os.ErrNotExist)
}

func TestNoLauncher(t *testing.T) {
	_, err := resolve(none, sbatch)
	require.ErrorIs(t, err, ErrNoLauncher)
}
